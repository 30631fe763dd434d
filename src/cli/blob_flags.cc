#include "cli/blob_flags.h"

#include <cstdlib>

#include "base/log.h"
#include "objects/quantity.h"
#include "store/blobs/folder_blobs.h"
#include "store/blobs/s3_blobs.h"

namespace sandbar::cli {
namespace {

constexpr Duration kBlobSweepInterval = 1h;
// Longer than another replica may take over a write.
constexpr Duration kAbandonedWriteAge = 24h;

std::string own_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  return value == nullptr ? "" : value;
}

Result<> set_checkpoint_size(uint64_t& bytes, std::string_view text) {
  const Json quantity(text);
  TRY_ASSIGN(bytes, quantity_units(quantity));
  return {};
}

}  // namespace

std::vector<Flag> blob_flags(BlobOptions& options) {
  return {
      flag("--store-dir", "Keep checkpoints and other files here, where every replica can",
           options.folder),
      flag("--s3-bucket", "Or keep them in this bucket", options.bucket),
      flag("--s3-prefix", "Its folder for them", options.prefix),
      flag("--s3-region", "Its region", options.region),
      flag("--s3-endpoint", "Its server, as http[s]://host[:port], if not Amazon's",
           options.endpoint),
      flag("--s3-path-style", "Name the bucket in the path, and not in the host",
           options.path_style),
      flag("--s3-credentials-dir",
           "A folder with the files AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, if not those "
           "variables",
           options.credentials_folder),
      flag("--s3-ca-file", "Who may sign its certificate, if not the system's authorities",
           options.authorities_file),
      {"--max-checkpoint-size", "The most that one sandbox may save (20Gi)",
       std::bind_front(set_checkpoint_size, std::ref(options.most_checkpoint_bytes))},
  };
}

Result<std::unique_ptr<BlobStore>> open_blobs(net::Loop& loop, const BlobOptions& options) {
  if (options.bucket.empty()) {
    const BlobOptions plain{.folder = options.folder,
                            .most_checkpoint_bytes = options.most_checkpoint_bytes};
    if (options != plain) return fail(Code::kInvalid, "the --s3 flags need --s3-bucket");
    if (options.folder.empty()) return std::unique_ptr<BlobStore>();
    auto store = open_folder_blobs(loop, options.folder);
    if (!store) return store.error().within("--store-dir");
    return store;
  }
  if (!options.folder.empty()) {
    return fail(Code::kInvalid, "give --store-dir or --s3-bucket, not both");
  }
  return open_s3_blobs(loop, {.bucket = options.bucket,
                              .prefix = options.prefix,
                              .region = options.region,
                              .endpoint = options.endpoint,
                              .path_style = options.path_style,
                              .authorities_file = options.authorities_file,
                              .credentials_folder = options.credentials_folder,
                              .credentials = {own_variable("AWS_ACCESS_KEY_ID"),
                                              own_variable("AWS_SECRET_ACCESS_KEY"),
                                              own_variable("AWS_SESSION_TOKEN")}});
}

Task<> keep_sweeping(Executor& executor, BlobStore& store) {
  for (;;) {
    const Result<> swept = co_await store.sweep(executor.now() - kAbandonedWriteAge);
    if (!swept) log::warn("cannot clear unfinished writes: {}", swept.error().message);
    co_await sleep_for(executor, kBlobSweepInterval);
  }
}

}  // namespace sandbar::cli

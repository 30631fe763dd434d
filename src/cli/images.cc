#include "cli/images.h"

#include "cli/api_client.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "node/images/image_store.h"

namespace sandbar::cli {
namespace {

constexpr uint64_t kMostArchiveBytes = uint64_t{64} << 30U;
constexpr Duration kUploadSilence = 60s;

Task<Result<>> receive_archive(Executor& executor, net::Exchange& exchange, int file) {
  for (uint64_t total = 0; total <= kMostArchiveBytes;) {
    CO_TRY_ASSIGN(
        const std::string_view piece,
        co_await with_timeout(executor, kUploadSilence, "read the archive", exchange.read()));
    if (piece.empty()) co_return Result<>();
    if (auto written = write_all(file, piece); !written) {
      co_return written.error().within("keep the archive");
    }
    total += piece.size();
  }
  co_return fail(Code::kTooLarge, "the archive is larger than {} GiB", kMostArchiveBytes >> 30U);
}

Task<manager::Reply> import_upload(Executor& executor, const DataDir& data_dir,
                                   manager::Request& request) {
  // It has no name, so not even a crash leaves it behind.
  CO_TRY_ASSIGN(Fd file, open_file(data_dir.path(), O_TMPFILE | O_RDWR));
  CO_TRY(co_await receive_archive(executor, request.exchange, file.get()));
  auto work = [images = data_dir.images(), name = request.arguments.at(0), file = std::move(file)] {
    return node::ImageStore(images).import(name, fmt::format("/proc/self/fd/{}", file.get()));
  };
  CO_TRY_ASSIGN(const node::Image image, co_await offload(executor, std::move(work)));
  co_return net::json_response(200, JsonObject{{"id", image.id}});
}

Task<Result<>> upload_archive(net::Loop& loop, std::string name, Path archive) {
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(const Fd file, open_file(archive, O_RDONLY));
  const auto sent =
      co_await client.upload("/sandbar/v1/images/" + net::percent_encode(name), file.get());
  if (!sent) co_return sent.error().within("import " + archive.native());
  co_return Result<>();
}

}  // namespace

Result<> import_into(const DataDir& data_dir, std::string_view name, const Path& archive) {
  auto shown = std::chrono::steady_clock::now();
  const auto show = [&](uint64_t done, uint64_t total) {
    if (const auto now = std::chrono::steady_clock::now(); now - shown > 1s && total > 0) {
      shown = now;
      std::ignore =
          write_all(STDERR_FILENO, fmt::format("Importing {}: {}%\n", name, done * 100 / total));
    }
  };
  TRY(node::ImageStore(data_dir.images()).import(name, archive, show));
  return {};
}

void add_image_route(manager::Router& router, Executor& executor, const DataDir& data_dir) {
  router.add({.method = "PUT",
              .pattern = "/sandbar/v1/images/*",
              .access = manager::Access::kAdmin,
              .handler = std::bind_front(import_upload, std::ref(executor), std::cref(data_dir)),
              .reads_own_body = true});
}

Result<> import_image(const std::string& name, const std::string& archive,
                      const std::string& data_dir) {
  if (data_dir.empty()) {
    net::Loop loop;
    TRY(run_to_end(loop, upload_archive(loop, name, archive)));
  } else {
    TRY(open_file(archive, O_RDONLY));  // Before a folder is made for it.
    TRY_ASSIGN(const DataDir folder, DataDir::open_or_create(data_dir));
    TRY(import_into(folder, name, archive));
  }
  return print(fmt::format("image {} imported\n", name));
}

}  // namespace sandbar::cli

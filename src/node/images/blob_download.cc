#include "node/images/blob_download.h"

#include "base/async.h"
#include "base/digest.h"
#include "node/images/collector.h"
#include "node/images/image_name.h"

namespace sandbar::node::images {
namespace {

// Hashing and writing are done in batches on another thread, so that a slow disk holds up no
// request.
class BlobWriter {
 public:
  BlobWriter(Executor& executor, Fd file, Path folder, uint64_t reserve, uint64_t& counted)
      : executor_(executor),
        shared_(std::make_shared<Shared>()),
        folder_(std::move(folder)),
        reserve_(reserve),
        counted_(counted) {
    shared_->file = std::move(file);
  }

  Task<Result<>> take(std::string_view piece) {
    shared_->batch += piece;
    counted_ += piece.size();
    if (shared_->batch.size() < kBatchBytes) co_return Result<>();
    co_return co_await flush();
  }

  Task<Result<Fd>> finish(std::string digest) {
    CO_TRY(co_await flush());
    CO_TRY(check_digest(digest, as_digest(shared_->hash.finish())));
    co_return std::move(shared_->file);
  }

 private:
  static constexpr size_t kBatchBytes = size_t{1} << 20U;

  struct Shared {
    Fd file;
    Sha256 hash;
    std::string batch;
  };

  Task<Result<>> flush() {
    auto work = [shared = shared_, folder = folder_, reserve = reserve_]() -> Result<> {
      TRY(check_reserve(folder, reserve));
      shared->hash.update(shared->batch);
      TRY(write_all(shared->file.get(), shared->batch));
      shared->batch.clear();
      return {};
    };
    co_return co_await offload(executor_, std::move(work));
  }

  Executor& executor_;
  std::shared_ptr<Shared> shared_;
  Path folder_;
  uint64_t reserve_;
  uint64_t& counted_;
};

}  // namespace

Result<> check_reserve(const Path& folder, uint64_t reserve) {
  if (free_bytes_at(folder) >= reserve) return {};
  return fail(Code::kNoSpace, "the disk of the data folder is down to --disk-reserve, {} MiB",
              reserve >> 20U);
}

Task<Result<Fd>> download_blob(Executor& executor, registry::Repository& repository, LayerBlob blob,
                               Path folder, uint64_t reserve, uint64_t& counted) {
  CO_TRY_ASSIGN(Fd file, open_file(folder, O_TMPFILE | O_RDWR));
  BlobWriter writer(executor, std::move(file), std::move(folder), reserve, counted);
  registry::Repository::Sink sink = std::bind_front(&BlobWriter::take, &writer);
  CO_TRY(co_await repository.read_blob(blob.digest, blob.member.size, std::move(sink)));
  co_return co_await writer.finish(blob.digest);
}

}  // namespace sandbar::node::images

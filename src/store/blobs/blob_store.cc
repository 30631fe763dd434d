#include "store/blobs/blob_store.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace sandbar {
namespace {

constexpr size_t kLongestBlobKey = 800;
constexpr size_t kLongestBlobSegment = 200;
constexpr size_t kBlobsRemovedAtOnce = 1000;

bool is_blob_segment(std::string_view segment) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("._-%~=+").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !segment.empty() && segment.size() <= kLongestBlobSegment && !segment.starts_with('.') &&
         std::ranges::all_of(segment, allowed);
}

}  // namespace

Result<> check_blob_key(std::string_view key) {
  if (key.empty() || key.size() > kLongestBlobKey ||
      !std::ranges::all_of(split(key, '/'), is_blob_segment)) {
    return fail(Code::kInvalid, "{} cannot be a key in the store", quote(key));
  }
  return {};
}

Task<Result<>> put_blob(BlobStore& store, std::string key, std::string bytes) {
  CO_TRY_ASSIGN(const auto writer, co_await store.create(std::move(key)));
  CO_TRY(co_await writer->write(bytes));
  co_return co_await writer->commit();
}

Task<Result<std::string>> get_blob(BlobStore& store, std::string key, size_t limit) {
  CO_TRY_ASSIGN(const auto reader, co_await store.open(key, 0));
  std::string bytes;
  for (;;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await reader->read());
    if (piece.empty()) co_return bytes;
    if (piece.size() > limit - bytes.size()) {
      co_return fail(Code::kTooLarge, "{} is larger than {} bytes", key, limit);
    }
    bytes += piece;
  }
}

Task<Result<>> remove_blobs(BlobStore& store, std::string folder) {
  for (std::string after;;) {
    CO_TRY_ASSIGN(const auto blobs, co_await store.list(folder, after, kBlobsRemovedAtOnce));
    for (const BlobInfo& blob : blobs) CO_TRY(co_await store.remove(blob.key));
    if (blobs.size() < kBlobsRemovedAtOnce) co_return Result<>();
    after = blobs.back().key;
  }
}

}  // namespace sandbar

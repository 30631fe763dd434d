#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/task.h"
#include "base/times.h"

// Named runs of bytes that every replica of every role can reach: in a folder, or in a bucket.
//
// A key is segments joined by '/'. A segment has 1 to 200 letters, digits or "._-%~=+", and does
// not begin with '.'; a key has at most 800 bytes. So encode or hash what a user names. No key may
// be the folder of another, as "a" is of "a/b". The first segment says whose it is: "checkpoints",
// "volumes", "builds".
//
// Calls fail with kUnavailable or kTimeout when the store cannot be reached, and with kNoSpace when
// it is full. Every wait is bounded. The store must outlive its readers and writers.
namespace sandbar {

struct BlobInfo {
  std::string key;
  uint64_t size = 0;
  Time modified;
};

// Nothing is seen under its key until commit(). Destruction before that discards what was written.
class BlobWriter {
 public:
  virtual ~BlobWriter() = default;

  // Pieces may be of any size. It holds some MiB at most, so a slow store holds the caller up.
  virtual Task<Result<>> write(std::string_view piece) = 0;
  // Replaces any blob of that key in one step, and returns once that is synced.
  virtual Task<Result<>> commit() = 0;
};

// Reads the blob as it was when opened, or fails.
class BlobReader {
 public:
  virtual ~BlobReader() = default;

  // Of the whole blob.
  [[nodiscard]] virtual uint64_t size() const = 0;
  // The next piece, valid until the next read. Empty at the end.
  virtual Task<Result<std::string_view>> read() = 0;
};

class BlobStore {
 public:
  virtual ~BlobStore() = default;

  virtual Task<Result<std::unique_ptr<BlobWriter>>> create(std::string key) = 0;
  // From the byte at `offset`; past the end there is nothing to read. Both fail with kNotFound.
  virtual Task<Result<std::unique_ptr<BlobReader>>> open(std::string key, uint64_t offset) = 0;
  virtual Task<Result<BlobInfo>> stat(std::string key) = 0;
  // The first `limit` blobs at any depth below `folder` ("a/b") whose keys come after `after`, in
  // the order of their keys' bytes. Fewer than `limit` means that there are no more.
  virtual Task<Result<std::vector<BlobInfo>>> list(std::string folder, std::string after,
                                                   size_t limit) = 0;
  // A missing blob is no error.
  virtual Task<Result<>> remove(std::string key) = 0;
  // Discards the unfinished writes that were begun before `time`, which a crash leaves behind.
  virtual Task<Result<>> sweep(Time time) = 0;
};

Result<> check_blob_key(std::string_view key);

Task<Result<>> put_blob(BlobStore& store, std::string key, std::string bytes);
// Fails with kTooLarge past `limit` bytes.
Task<Result<std::string>> get_blob(BlobStore& store, std::string key, size_t limit);
// All that is below `folder`.
Task<Result<>> remove_blobs(BlobStore& store, std::string folder);

}  // namespace sandbar

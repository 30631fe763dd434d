#pragma once

#include <memory>
#include <string>

#include "store/blobs/blob_store.h"

// A pod's checkpoint is one blob, so it is there whole or not at all:
//
//   "sandbar-pod-checkpoint <format>\n"
//   blocks: a size in four bytes, that many bytes, and the SHA-256 of the last digest and those
//           bytes. The first block is a CheckpointLabel as JSON, and the last is empty.
//   "end\n", and the size of the whole blob in eight bytes.
//
// What is damaged fails with kInvalid, and what is newer with kUnsupported.
namespace sandbar {

struct CheckpointLabel {
  std::string id;
  std::string image;         // As the pod named it.
  std::string image_digest;  // Empty if its node did not tell.
};

class CheckpointWriter {
 public:
  CheckpointWriter(std::unique_ptr<BlobWriter> blob, const CheckpointLabel& label);

  Task<Result<>> write(std::string_view piece);
  // Gives the size of the blob.
  Task<Result<uint64_t>> commit();

 private:
  void seal_block();
  Task<Result<>> flush();

  std::unique_ptr<BlobWriter> blob_;
  std::string block_;
  std::string digest_;
  std::string sealed_;  // Not yet written.
  uint64_t written_ = 0;
};

class CheckpointReader {
 public:
  // Checks its format, its label and its length.
  static Task<Result<CheckpointReader>> open(BlobStore& store, std::string key, std::string id);

  [[nodiscard]] const CheckpointLabel& label() const { return label_; }
  [[nodiscard]] uint64_t size() const { return blob_->size(); }
  // The next block, which has been checked, valid until the next read. Empty at the end.
  Task<Result<std::string_view>> read();

 private:
  [[nodiscard]] Error damaged(std::string_view how) const;
  Task<Result<std::string>> take(size_t count);
  Task<Result<>> read_format();
  Task<Result<>> check_length(BlobStore& store, std::string key);

  std::unique_ptr<BlobReader> blob_;
  CheckpointLabel label_;
  std::string_view ahead_;  // The rest of the blob's last piece.
  uint64_t offset_ = 0;
  std::string block_;
  std::string digest_;
};

}  // namespace sandbar

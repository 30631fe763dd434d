#include "store/cluster_state/checkpoint_blob.h"

#include "base/digest.h"
#include "base/json.h"
#include "base/state_protocol.h"

namespace sandbar {
namespace {

constexpr std::string_view kCheckpointSign = "sandbar-pod-checkpoint ";
constexpr size_t kMostFormatDigits = 9;
constexpr size_t kCheckpointBlockBytes = size_t{1} << 20U;
constexpr size_t kBlockDigestBytes = 32;
constexpr size_t kCheckpointTailBytes = 12;

std::string chained_digest(std::string_view previous, std::string_view block) {
  Sha256 digest;
  digest.update(previous);
  digest.update(block);
  return digest.finish();
}

std::string checkpoint_tail(uint64_t whole_size) {
  std::string tail = "end\n";
  state_protocol::append_number(tail, whole_size, 8);
  return tail;
}

}  // namespace

CheckpointWriter::CheckpointWriter(std::unique_ptr<BlobWriter> blob, const CheckpointLabel& label)
    : blob_(std::move(blob)),
      block_(to_json(JsonObject{
          {"id", label.id}, {"image", label.image}, {"imageDigest", label.image_digest}})),
      sealed_(fmt::format("{}{}\n", kCheckpointSign, state_protocol::kFormat)) {
  seal_block();
}

void CheckpointWriter::seal_block() {
  digest_ = chained_digest(digest_, block_);
  state_protocol::append_number(sealed_, block_.size(), 4);
  sealed_.append(block_).append(digest_);
  block_.clear();
}

Task<Result<>> CheckpointWriter::flush() {
  CO_TRY(co_await blob_->write(sealed_));
  written_ += sealed_.size();
  sealed_.clear();
  co_return Result<>();
}

Task<Result<>> CheckpointWriter::write(std::string_view piece) {
  while (!piece.empty()) {
    const std::string_view part = piece.substr(0, kCheckpointBlockBytes - block_.size());
    block_ += part;
    piece.remove_prefix(part.size());
    if (block_.size() < kCheckpointBlockBytes) break;
    seal_block();
    CO_TRY(co_await flush());
  }
  co_return Result<>();
}

Task<Result<uint64_t>> CheckpointWriter::commit() {
  if (!block_.empty()) seal_block();
  seal_block();
  sealed_ += checkpoint_tail(written_ + sealed_.size() + kCheckpointTailBytes);
  CO_TRY(co_await flush());
  CO_TRY(co_await blob_->commit());
  co_return written_;
}

Task<Result<CheckpointReader>> CheckpointReader::open(BlobStore& store, std::string key,
                                                      std::string id) {
  CheckpointReader reader;
  reader.label_.id = id;
  auto blob = co_await store.open(key, 0);
  if (blob.failed_with(Code::kNotFound)) {
    co_return fail(Code::kNotFound, "the store has no checkpoint {}", id);
  }
  CO_TRY_ASSIGN(reader.blob_, std::move(blob));
  CO_TRY(co_await reader.read_format());
  CO_TRY_ASSIGN(const std::string_view text, co_await reader.read());
  const Result<Json> label = parse_json(text);
  if (!label || JsonView(*label)["id"].text() != id) {
    co_return reader.damaged("it is labelled as another");
  }
  reader.label_.image = JsonView(*label)["image"].string();
  reader.label_.image_digest = JsonView(*label)["imageDigest"].string();
  CO_TRY(co_await reader.check_length(store, std::move(key)));
  co_return std::move(reader);
}

Error CheckpointReader::damaged(std::string_view how) const {
  return fail(Code::kInvalid, "checkpoint {} is damaged: {}", label_.id, how);
}

Task<Result<std::string>> CheckpointReader::take(size_t count) {
  std::string bytes;
  while (bytes.size() < count) {
    if (ahead_.empty()) {
      CO_TRY_ASSIGN(ahead_, co_await blob_->read());
      if (ahead_.empty()) co_return damaged("it is cut short");
    }
    const std::string_view part = ahead_.substr(0, count - bytes.size());
    bytes += part;
    ahead_.remove_prefix(part.size());
  }
  offset_ += count;
  co_return bytes;
}

Task<Result<>> CheckpointReader::read_format() {
  CO_TRY_ASSIGN(const std::string sign, co_await take(kCheckpointSign.size()));
  std::string digits;
  while (sign == kCheckpointSign && digits.size() <= kMostFormatDigits) {
    CO_TRY_ASSIGN(const std::string next, co_await take(1));
    if (next == "\n") break;
    digits += next;
  }
  const int format = parse_number<int>(digits).value_or(0);
  if (format < 1) co_return damaged("it does not begin as one");
  if (format > state_protocol::kFormat) {
    co_return fail(Code::kUnsupported,
                   "checkpoint {} has format {}, from a newer Sandbar; this one reads format {}",
                   label_.id, format, state_protocol::kFormat);
  }
  co_return Result<>();
}

Task<Result<>> CheckpointReader::check_length(BlobStore& store, std::string key) {
  CheckpointReader end;
  end.label_ = label_;
  CO_TRY_ASSIGN(end.blob_, co_await store.open(std::move(key), size() - kCheckpointTailBytes));
  CO_TRY_ASSIGN(const std::string tail, co_await end.take(kCheckpointTailBytes));
  if (tail != checkpoint_tail(size())) co_return damaged("it is not as long as it was written");
  co_return Result<>();
}

Task<Result<std::string_view>> CheckpointReader::read() {
  const Error wrong = damaged(fmt::format("the block at byte {} fails its checksum", offset_));
  CO_TRY_ASSIGN(const std::string head, co_await take(4));
  std::string_view number = head;
  const uint64_t size = state_protocol::take_number(number, 4);
  if (size > kCheckpointBlockBytes) co_return wrong;
  CO_TRY_ASSIGN(block_, co_await take(size));
  CO_TRY_ASSIGN(const std::string stated, co_await take(kBlockDigestBytes));
  digest_ = chained_digest(digest_, block_);
  if (stated != digest_) co_return wrong;
  co_return std::string_view(block_);
}

}  // namespace sandbar

// What a checkpoint is read from, which a disk or a bucket may have damaged.
#include "agent/state/saved_entry.h"
#include "base/digest.h"
#include "base/encoding.h"
#include "node/checkpoints/checkpoint.h"
#include "node/criu/protobuf.h"
#include "store/blobs/folder_blobs.h"
#include "store/cluster_state/checkpoint_blob.h"
#include "support/helpers.h"
#include "support/virtual_executor.h"
#include "target.h"

namespace sandbar::fuzz {
namespace {

constexpr std::string_view kSavedContent = "what the sandbox wrote";

// The checksum is added here, or no input would get past it.
void fuzz_checkpoint_record(std::string_view input) {
  const auto read =
      node::decode_checkpoint(fmt::format("{}\n{}\n", input, to_hex(sha256(input))), "/layers");
  if (!read) return;
  const std::string written = node::encode_checkpoint(*read);
  const auto again = node::decode_checkpoint(written, "/layers");
  require(again && node::encode_checkpoint(*again) == written, "a record is read as written");
}

struct Bucket {
  Task<Result<std::string>> sample() {
    CO_TRY_ASSIGN(auto blob, co_await store->create("a"));
    CheckpointWriter writer(std::move(blob), {"id", "image"});
    CO_TRY(co_await writer.write(kSavedContent));
    CO_TRY(co_await writer.commit());
    co_return co_await get_blob(*store, "a", SIZE_MAX);
  }

  Task<Result<std::string>> open(std::string_view bytes) {
    CO_TRY(co_await put_blob(*store, "a", std::string(bytes)));
    CO_TRY_ASSIGN(auto reader, co_await CheckpointReader::open(*store, "a", "id"));
    for (std::string content;;) {
      CO_TRY_ASSIGN(const std::string_view block, co_await reader.read());
      if (block.empty()) co_return content;
      content += block;
    }
  }

  TempDir folder;
  VirtualExecutor executor;
  std::unique_ptr<BlobStore> store = open_folder_blobs(executor, folder.path()).value();
};

void fuzz_checkpoint_blob(std::string_view input) {
  static Bucket bucket;
  const auto read = bucket.executor.finish(bucket.open(input));
  require(read ? *read == kSavedContent
               : read.failed_with(Code::kInvalid) || read.failed_with(Code::kUnsupported),
          "a checkpoint is whole, or is called damaged or too new");
}

void fuzz_checkpoint_entry(std::string_view input) {
  std::ignore = node::criu::read_fields(input);
  const auto entry = agent::SavedEntry::decode(input);
  if (!entry) return;
  require(entry->encode() == input, "an entry is read as written");
  if (!agent::check_entry_name(entry->name)) return;
  require(Path("/a/" + entry->name).lexically_normal().parent_path() == "/a" && entry->name != ".",
          "a name is one step down");
}

}  // namespace

std::vector<Target> checkpoint_targets() {
  const node::Part part{"name", "sum", 1};
  const node::Checkpoint checkpoint{
      .id = "a",
      .roots = {{"main", {.image = {.layers = {"/layers/a"}, .env = {"A=b"}}, .layers = {part}}}},
      .volumes = {{"v", part}},
      .memory = node::SavedMemory{"criu", "", part, part}};
  Bucket bucket;
  return {
      {"checkpoint-record",
       fuzz_checkpoint_record,
       {std::string(cut(node::encode_checkpoint(checkpoint), '\n').first)}},
      {"checkpoint-blob", fuzz_checkpoint_blob, {bucket.executor.finish(bucket.sample()).value()}},
      {"checkpoint-entry",
       fuzz_checkpoint_entry,
       {agent::SavedEntry{.name = "a", .mode = S_IFLNK, .target = "b"}.encode(),
        node::criu::Message().number(1, 300).text(2, "a").bytes()}}};
}

}  // namespace sandbar::fuzz

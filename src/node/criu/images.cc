#include "node/criu/images.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "node/criu/protobuf.h"
#include "node/kernel/tree.h"
#include "node/launcher/requests.h"

// Of a field that a message has twice the later counts, so an edit only appends. The numbers are
// those of CRIU's images/*.proto, which its releases keep.
namespace sandbar::node::criu {
namespace {

constexpr size_t kMostImageBytes = size_t{256} << 20U;

Result<> edit_image(const Path& path, const std::function<Result<>(ImageFile&)>& edit,
                    size_t magic_bytes = 8) {
  TRY_ASSIGN(const std::string bytes, read_file(path, kMostImageBytes));
  TRY_ASSIGN(ImageFile image, ImageFile::parse(bytes, magic_bytes));
  TRY(edit(image));
  return write_file(path, image.bytes());
}

Result<bool> has_bytes_to_send(const Path& tcp_stream) {
  constexpr unsigned kSendQueueLength = 3;
  // The queues' bytes follow its one message.
  TRY_ASSIGN(const Fd file, open_file(tcp_stream, O_RDONLY));
  struct {
    uint32_t common_magic, magic, size;
    std::array<char, 1024> entry;
  } head{};
  if (::read(file.get(), &head, sizeof head) < 0) return os_fail("read {}", tcp_stream.native());
  TRY_ASSIGN(Fields fields,
             read_fields({head.entry.data(), std::min<size_t>(head.size, head.entry.size())}));
  return fields.numbers[kSendQueueLength] != 0;
}

}  // namespace

Result<ImageFile> ImageFile::parse(std::string_view bytes, size_t magic_bytes) {
  ImageFile image{std::string(bytes.substr(0, magic_bytes))};
  bytes.remove_prefix(image.magic.size());
  for (uint32_t size = 0; bytes.size() >= sizeof size; bytes.remove_prefix(sizeof size + size)) {
    std::memcpy(&size, bytes.data(), sizeof size);
    if (size > bytes.size() - sizeof size) break;
    image.entries.emplace_back(bytes.substr(sizeof size, size));
  }
  if (bytes.empty() && !image.entries.empty()) return image;
  return fail(Code::kInvalid, "a file of CRIU's is malformed");
}

std::string ImageFile::bytes() const {
  std::string bytes = magic;
  for (const std::string& entry : entries) {
    const auto size = static_cast<uint32_t>(entry.size());
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(entry);
  }
  return bytes;
}

Result<> use_stand_in_program(const Path& folder) {
  constexpr uint64_t kFileId = 0x7FFF0000;  // CRIU counts from 1.
  TRY(edit_image(folder / "files.img", [](ImageFile& files) {
    Message no_owner;
    for (unsigned field = 1; field <= 5; ++field) no_owner.number(field, 0);
    Message regular;  // Its id, flags, position, owner for signals, and name.
    regular.number(1, kFileId)
        .number(2, O_RDONLY)
        .number(3, 0)
        .message(5, no_owner)
        .text(6, kStandInProgram);
    files.entries.push_back(Message().number(1, 1).number(2, kFileId).message(3, regular).bytes());
    return Result<>();
  }));
  TRY(edit_image(folder / "mm-1.img", [](ImageFile& memory) {
    constexpr unsigned kProgramFile = 12;
    memory.entries[0] += Message().number(kProgramFile, kFileId).bytes();
    return Result<>();
  }));
  // The agent's program belongs to the host's root, who has no id in a pod.
  return edit_image(folder / "memfd.img", [](ImageFile& files) -> Result<> {
    constexpr unsigned kOwner = 2;
    constexpr unsigned kGroup = 3;
    for (std::string& entry : files.entries) {
      TRY_ASSIGN(Fields fields, read_fields(entry));
      if (fields.numbers[kOwner] >= kIdsPerPod)
        entry += Message().number(kOwner, 0).number(kGroup, 0).bytes();
    }
    return {};
  });
}

Result<> lock_network_if_needed(const Path& folder) {
  for (const std::string& name : list_folder(folder)) {
    if (!name.starts_with("tcp-stream-")) continue;
    TRY_ASSIGN(const bool sends, has_bytes_to_send(folder / name));
    if (!sends) continue;
    const auto lock = [](ImageFile& inventory) {
      constexpr unsigned kLockMethod = 11;
      constexpr uint64_t kNftables = 1;
      inventory.entries[0] += Message().number(kLockMethod, kNftables).bytes();
      return Result<>();
    };
    return edit_image(folder / "inventory.img", lock, 4);
  }
  return {};
}

Result<std::string> with_id_range(std::string_view userns_image, uint32_t id_base) {
  TRY_ASSIGN(ImageFile image, ImageFile::parse(userns_image));
  Message range;
  range.number(1, 0).number(2, id_base).number(3, kIdsPerPod);
  image.entries = {Message().message(1, range).message(2, range).bytes()};  // Users and groups.
  return image.bytes();
}

}  // namespace sandbar::node::criu

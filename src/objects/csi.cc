#include "objects/csi.h"

#include <algorithm>

namespace sandbar::csi {
namespace {

constexpr unsigned kNumberWire = 0;
constexpr unsigned kBytesWire = 2;
constexpr int kSingleNodeWriter = 1;
constexpr int kManyNodesReader = 3;
constexpr int kManyNodesWriter = 5;

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number > 0x7FU; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  return bytes + static_cast<char>(number);
}

std::string number_field(unsigned field, uint64_t number) {
  return varint(field << 3U | kNumberWire) + varint(number);
}

std::string bytes_field(unsigned field, std::string_view bytes) {
  return varint(field << 3U | kBytesWire) + varint(bytes.size()) + std::string(bytes);
}

std::string map_field(unsigned field, const StringMap& map) {
  std::string bytes;
  for (const auto& [key, value] : map) {
    bytes += bytes_field(field, bytes_field(1, key) + bytes_field(2, value));
  }
  return bytes;
}

std::string capability_of(const Volume& volume) {
  std::string mount = bytes_field(1, volume.fs_type);
  for (const std::string& flag : volume.mount_flags) mount += bytes_field(2, flag);
  return bytes_field(2, mount) + bytes_field(3, number_field(1, volume.access_mode));
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (unsigned shift = 0; !bytes.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80U) break;
  }
  return number;
}

// The values of the field 1, as far as the message is well formed.
std::vector<std::string_view> first_fields(std::string_view message) {
  std::vector<std::string_view> found;
  while (!message.empty()) {
    const uint64_t tag = take_varint(message);
    const uint64_t size = take_varint(message);
    if ((tag & 7U) == kNumberWire) continue;
    if ((tag & 7U) != kBytesWire || size > message.size()) break;
    if (tag >> 3U == 1) found.push_back(message.substr(0, size));
    message.remove_prefix(size);
  }
  return found;
}

}  // namespace

Volume Volume::of(JsonView spec) {
  const std::vector<std::string> modes = spec["accessModes"].strings();
  int mode = kManyNodesReader;
  if (std::ranges::count(modes, "ReadWriteOnce") != 0) mode = kSingleNodeWriter;
  if (std::ranges::count(modes, "ReadWriteMany") != 0) mode = kManyNodesWriter;
  return {spec["csi"]["volumeHandle"].string(), spec["csi"]["fsType"].string(),
          spec["mountOptions"].strings(), mode, spec["csi"]["volumeAttributes"].string_map()};
}

std::string stage_request(const Volume& volume, std::string_view staging,
                          const StringMap& secrets) {
  return bytes_field(1, volume.id) + bytes_field(3, staging) +
         bytes_field(4, capability_of(volume)) + map_field(5, secrets) +
         map_field(6, volume.context);
}

std::string publish_request(const Volume& volume, std::string_view staging, std::string_view target,
                            bool read_only, const StringMap& secrets) {
  return bytes_field(1, volume.id) + bytes_field(3, staging) + bytes_field(4, target) +
         bytes_field(5, capability_of(volume)) + number_field(6, read_only ? 1 : 0) +
         map_field(7, secrets) + map_field(8, volume.context);
}

std::string release_request(std::string_view volume_id, std::string_view path) {
  return bytes_field(1, volume_id) + bytes_field(2, path);
}

std::string plugin_name(std::string_view reply) {
  const auto names = first_fields(reply);
  return names.empty() ? "" : std::string(names.back());
}

bool stages_volumes(std::string_view reply) {
  const std::string staging = bytes_field(1, number_field(1, 1));
  return std::ranges::count(first_fields(reply), staging) != 0;
}

}  // namespace sandbar::csi

#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

// The few messages of the Container Storage Interface's node side, in protobuf's wire form. They
// are all strings, so every role is spared the protobuf library's size and start-up time.
namespace sandbar::csi {

struct Volume {
  std::string id;
  std::string fs_type;
  std::vector<std::string> mount_flags;
  int access_mode = 0;
  StringMap context;

  // From the spec of a PersistentVolume.
  static Volume of(JsonView spec);
};

std::string stage_request(const Volume& volume, std::string_view staging, const StringMap& secrets);
// `staging` is empty for a plugin that does not stage.
std::string publish_request(const Volume& volume, std::string_view staging, std::string_view target,
                            bool read_only, const StringMap& secrets);
// NodeUnpublishVolume and NodeUnstageVolume take the same.
std::string release_request(std::string_view volume_id, std::string_view path);

// Of the answer to GetPluginInfo.
std::string plugin_name(std::string_view reply);
// Of the answer to NodeGetCapabilities.
bool stages_volumes(std::string_view reply);

}  // namespace sandbar::csi

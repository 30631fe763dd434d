#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "objects/object.h"

// Volumes that are mounted into a sandbox while it runs.
namespace sandbar {

// On a Sandbox: a JSON list, in the form of a claim's dynamicVolumesMount.
inline constexpr std::string_view kMountsAnnotation = "e2b.agents.kruise.io/csi-volume-config";
// Beside that: the `volumeMounts` of an E2B create, as JSON.
inline constexpr std::string_view kVolumeMountsAnnotation = "sandbar.dev/volume-mounts";
// Begins the name of each claim that is an E2B volume.
inline constexpr std::string_view kE2bVolumePrefix = "e2b-volume-";
inline constexpr std::string_view kCsiRuntime = "csi";
inline constexpr size_t kMostVolumeMounts = 32;

struct VolumeMount {
  std::string volume;
  std::string path;      // Absolute, and in its shortest form.
  std::string sub_path;  // Relative, with no "..". Empty for the whole volume.
  bool read_only = false;

  static Result<VolumeMount> read(JsonView entry);
  [[nodiscard]] Json json() const;
  // Short, fit for a file's name, and the same for equal mounts.
  [[nodiscard]] std::string digest() const;
  // `cause`, as a failure of this mount.
  [[nodiscard]] Error failure(const Error& cause) const;
};

// A mount comes before those inside it.
Result<std::vector<VolumeMount>> read_mounts(JsonView list);
// The same, of the annotation's text, which may be empty.
Result<std::vector<VolumeMount>> parse_mounts(std::string_view text);

// Whether the message is that of a VolumeMount::failure, which another sandbox would meet too.
bool is_mount_failure(std::string_view message);

// Whether a PersistentVolume or a claim may only be read.
bool is_read_only_volume(const Object& volume);
// The folder of a hostPath or local PersistentVolume. Empty for any other.
std::string_view local_folder_of(JsonView volume_spec);
// Refuses a PersistentVolume that cannot be mounted into a running container.
Result<> check_mountable(JsonView volume_spec);
// Whether a PersistentVolume's nodeAffinity admits the Node.
bool is_on_node(JsonView volume_spec, const Object& node);

}  // namespace sandbar

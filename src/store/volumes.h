#pragma once

#include <string>

#include "objects/volume_mounts.h"
#include "store/store.h"

namespace sandbar {

// What `name` means to a sandbox of the namespace `ns`: a PersistentVolume that no other namespace
// has claimed, or else a claim of its own. For a claim it gives the PersistentVolume, but embedded,
// where a claim has none, the claim.
Task<Result<ObjectPtr>> find_volume(Store& store, std::string ns, std::string name);

// The entries of the Secret that `reference` names, which must be in the system namespace. None if
// it is null.
Task<Result<StringMap>> read_volume_secret(Store& store, Json reference,
                                           std::string system_namespace);
// The error without any of the values of `secrets`, which a plugin may have repeated.
Error without_secrets(Error error, const StringMap& secrets);

// A node in this process.
class LocalVolumes {
 public:
  virtual ~LocalVolumes() = default;
  // Into the container that runs the agent. Does nothing if its present run has that mount.
  virtual Task<Result<>> mount(std::string pod_uid, VolumeMount mount) = 0;
};

// A node of a cluster is asked through its `sandbar mounter`, a pod of the system namespace:
// `POST /mount` with {namespace, name, uid} of a pod and the `mount`.
namespace mounter {
inline constexpr std::string_view kPodSelector =
    "app.kubernetes.io/part-of=sandbar,app.kubernetes.io/component=mounter";
inline constexpr uint16_t kPort = 7790;
// Holds what the vault derives from the body for kProofPurpose.
inline constexpr std::string_view kProofHeader = "X-Sandbar-Mount";
inline constexpr std::string_view kProofPurpose = "mount";
}  // namespace mounter

}  // namespace sandbar

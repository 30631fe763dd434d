#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "store/blobs/blob_store.h"
#include "store/pod_states.h"

namespace sandbar {

namespace kube {
class Client;
}  // namespace kube

using PodFinder = std::function<Task<Result<Object>>(PodAddress)>;

struct ClusterStateOptions {
  BlobStore* store = nullptr;  // Without one, pods can only be frozen.
  uint64_t most_checkpoint_bytes = uint64_t{20} << 30U;
  PodFinder find_pod;
};

// Keeps the state of pods that a kubelet runs, through their agents. `host` and the store must
// outlive it. See docs/cluster-state.md.
std::unique_ptr<PodStates> make_cluster_states(Executor& executor, PodHost& host,
                                               ClusterStateOptions options);

// Asks the API server, within `only_namespace` if there is one.
PodFinder pod_finder_of(kube::Client& client, std::string only_namespace);

}  // namespace sandbar

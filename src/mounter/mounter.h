#pragma once

#include <string>

#include "mounter/publisher.h"
#include "net/http_server.h"
#include "node/pods/live_mount.h"
#include "objects/vault.h"

namespace sandbar::mounter {

struct Options {
  Path kubelet_dir;  // The same here as on the node.
  std::string system_namespace;
};

// Mounts volumes into the running containers of one node of a cluster, as store/volumes.h has it
// asked. A mount lasts as long as its container's first process, and what was published for it is
// released when that ends. It needs privilege and the node's pid namespace.
class Mounter {
 public:
  Mounter(net::Loop& loop, Store& store, const Vault& vault, const Options& options);

  // Takes up what an earlier process left.
  Result<> start();
  Task<> serve(net::Exchange& exchange);

 private:
  Task<Result<>> obey(net::Exchange& exchange);
  Task<Result<>> mount(ObjectPtr pod, VolumeMount wanted);
  Task<Result<node::RunRecord>> take_charge(std::string id, std::string pod_uid);
  Task<Result<>> provide(node::LiveMount& request, ObjectPtr pod);
  Task<> tend(std::string id);
  Task<Result<>> await_end(std::string id);
  Task<Result<>> clear(std::string id);

  net::Loop& loop_;
  Store& store_;
  const Vault& vault_;
  Path folder_;  // Holds one for each container, named by its id.
  Publisher publisher_;
  Turns containers_;
  TaskGroup tending_;
};

}  // namespace sandbar::mounter

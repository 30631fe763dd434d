#pragma once

#include <map>
#include <string>
#include <vector>

#include "node/oci/runtimes.h"
#include "node/uplink/client.h"
#include "plan/egress.h"
#include "store/cache.h"
#include "store/pod_egress.h"

namespace sandbar::node {

// Tells the uplink which pod has each address, and what its Sandbox and the NetworkPolicies that
// select it allow. An address that it has not been told of has no way out, so rules cannot come too
// late.
class Egress final : public PodEgress {
 public:
  Egress(net::Loop& loop, Caches& caches, const Path& node_dir, Fd router,
         const plan::EgressSite& site, const std::vector<std::string>& name_servers,
         oci::Runtimes runtimes);

  // Blocks while it starts the uplink, or takes it up.
  Result<> start() { return uplink_.start(); }
  // For a pod that an earlier server left. Its old rules hold until begin().
  void recall(const std::string& pod_uid, std::string ip) { guests_[pod_uid].ip = std::move(ip); }
  // Once the caches have filled.
  void begin();

  // Before any of the pod's processes runs at that address.
  Task<> admit(std::string pod_uid, std::string ip);
  // Before the address can pass to another pod.
  void release(const std::string& pod_uid, const std::string& ip);

  [[nodiscard]] bool knows_domains() const override { return true; }
  [[nodiscard]] Result<> connects(JsonView pod_spec) const override;
  Task<Result<>> enforced(Caches& caches, ObjectPtr sandbox) override;

 private:
  struct Guest {
    std::string ip;
    Json rules;  // As last ordered; null before.
  };

  void pod_changed(const ObjectPtr& before, const ObjectPtr& after);
  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);
  void reconsider(const Object& pod);
  [[nodiscard]] Json rules_for(const std::string& pod_uid) const;
  void order(const std::string& pod_uid, const Guest& guest);
  void brief();

  Cache& pods_;
  Cache& sandboxes_;
  Cache& policies_;
  Json site_;
  oci::Runtimes runtimes_;
  std::map<std::string, Key> pod_keys_;  // Both by a pod's uid.
  std::map<std::string, Guest> guests_;
  uplink::Client uplink_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::node

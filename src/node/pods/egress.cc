#include "node/pods/egress.h"

#include "base/log.h"
#include "objects/agentsandbox.h"
#include "objects/egress.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "plan/network_policy.h"

namespace sandbar::node {
namespace {

// Nothing if no NetworkPolicy limits the pod. An empty or unreadable selector selects every pod.
std::optional<plan::AddressSet> opened_by_policies(const Cache& policies, const Object& pod) {
  std::optional<plan::AddressSet> opened;
  for (auto entry = policies.all().lower_bound({std::string(pod.ns()), ""});
       entry != policies.all().end() && entry->first.ns == pod.ns(); ++entry) {
    const JsonView spec = entry->second->spec();
    const auto selector = kruise::selector_of(spec["podSelector"]);
    if (!plan::limits_egress(spec) || (selector && !selector->matches(pod.metadata()["labels"]))) {
      continue;
    }
    if (!opened) opened.emplace();
    opened->add(plan::opened_by_policy(spec));
  }
  return opened;
}

}  // namespace

Egress::Egress(net::Loop& loop, Caches& caches, const Path& node_dir, Fd router,
               const plan::EgressSite& site, const std::vector<std::string>& name_servers,
               oci::Runtimes runtimes)
    : pods_(caches.of(kinds::pod())),
      sandboxes_(caches.of(kinds::sandbox())),
      policies_(caches.of(agentsandbox::network_policy_kind())),
      site_(JsonObject{{"opened", json_of(site.opened.cidrs())},
                       {"closed", json_of(site.closed.cidrs())},
                       {"nameServers", json_of(name_servers)}}),
      runtimes_(std::move(runtimes)),
      uplink_(loop, node_dir, std::move(router), [this] { brief(); }) {
  listening_.push_back(pods_.listen(std::bind_front(&Egress::pod_changed, this)));
  listening_.push_back(sandboxes_.listen(std::bind_front(&Egress::sandbox_changed, this)));
  listening_.push_back(policies_.listen([this](const ObjectPtr&, const ObjectPtr&) {
    for (const auto& [key, pod] : pods_.all()) reconsider(*pod);
  }));
}

void Egress::begin() {
  for (auto& [pod_uid, guest] : guests_) {
    guest.rules = rules_for(pod_uid);
    order(pod_uid, guest);
  }
  uplink_.send(JsonObject{{"sweep", true}});
}

Task<> Egress::admit(std::string pod_uid, std::string ip) {
  Guest& guest = guests_[pod_uid];
  if (!guest.ip.empty() && guest.ip != ip) {
    uplink_.send(JsonObject{{"release", guest.ip}, {"pod", pod_uid}});
  }
  guest = {std::move(ip), rules_for(pod_uid)};
  order(pod_uid, guest);
  co_await uplink_.settled();
}

void Egress::release(const std::string& pod_uid, const std::string& ip) {
  const auto guest = guests_.find(pod_uid);
  if (guest == guests_.end() || guest->second.ip != ip) return;
  guests_.erase(guest);
  uplink_.send(JsonObject{{"release", ip}, {"pod", pod_uid}});
}

// The write has gone through our cache, whose listener has given the order.
Result<> Egress::connects(JsonView pod_spec) const {
  if (runtimes_.name_for(pod_spec) != oci::kGvisor) return {};
  return fail(Code::kInvalid,
              "the runtime {} has no network: give the template the runtimeClassName {}",
              oci::kGvisor, oci::kGvisorNet);
}

Task<Result<>> Egress::enforced(Caches& /*caches*/, ObjectPtr /*sandbox*/) {
  co_await uplink_.settled();
  co_return Result<>();
}

void Egress::pod_changed(const ObjectPtr& before, const ObjectPtr& after) {
  if (!before) {
    pod_keys_.emplace(after->uid(), after->key());
  } else if (!after) {
    pod_keys_.erase(std::string(before->uid()));
  } else if (before->metadata()["labels"].json() != after->metadata()["labels"].json()) {
    reconsider(*after);
  }
}

// A pod that outlasts its Sandbox keeps the rules that it had.
void Egress::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  if (!before || !after) return;
  if (!kruise::has_egress_rules(*before) && !kruise::has_egress_rules(*after)) return;
  if (const ObjectPtr pod = pods_.find(after->key())) reconsider(*pod);
}

void Egress::reconsider(const Object& pod) {
  const auto guest = guests_.find(std::string(pod.uid()));
  if (guest == guests_.end() || guest->second.rules.is_null()) return;
  Json rules = rules_for(guest->first);
  if (rules == guest->second.rules) return;
  guest->second.rules = std::move(rules);
  order(guest->first, guest->second);
}

Json Egress::rules_for(const std::string& pod_uid) const {
  const auto key = pod_keys_.find(pod_uid);
  const ObjectPtr pod = key == pod_keys_.end() ? nullptr : pods_.find(key->second);
  const ObjectPtr sandbox = pod ? sandboxes_.find(pod->key()) : nullptr;
  Json rules = JsonObject();
  if (sandbox && pod->controlled_by(*sandbox)) {
    rules = kruise::egress_rules_of(*sandbox);
  } else if (!pod || pod->label(kruise::kCreatedByLabel) == "sandbox") {
    return JsonObject{{"allow_internet_access", false}};  // Its rules have gone with their Sandbox.
  }
  erase(rules, {"within"});
  if (const auto opened = opened_by_policies(policies_, *pod)) {
    place(rules, {"within"}) = json_of(opened->cidrs());
  }
  return rules;
}

void Egress::order(const std::string& pod_uid, const Guest& guest) {
  if (const auto read = plan::read_egress_rules(guest.rules); !read) {
    log::warn("the pod at {} has no way out: {}: {}", guest.ip, kruise::kEgressAnnotation,
              read.error().message);
  }
  uplink_.send(JsonObject{{"admit", guest.ip}, {"pod", pod_uid}, {"rules", guest.rules}});
}

void Egress::brief() {
  uplink_.send(JsonObject{{"site", site_}});
  for (const auto& [pod_uid, guest] : guests_) {
    if (!guest.rules.is_null()) order(pod_uid, guest);
  }
}

}  // namespace sandbar::node

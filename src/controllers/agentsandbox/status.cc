#include "controllers/agentsandbox/status.h"

#include "controllers/agentsandbox/claim_rules.h"
#include "controllers/pods.h"
#include "controllers/restore.h"
#include "objects/agentsandbox.h"

namespace sandbar::agentsandbox {
namespace {

// Ours: what upstream's fixed messages leave unsaid.
constexpr std::string_view kTroubleCondition = "sandbar.dev/Trouble";

struct Verdict {
  std::string state;  // True, False or Unknown.
  std::string reason;
  std::string message;

  static std::optional<Verdict> of(JsonView condition) {
    if (!condition.present()) return std::nullopt;
    return Verdict{condition["status"].string(), condition["reason"].string(),
                   condition["message"].string()};
  }
};

// An object's next status. It starts with the conditions that the object has, others' included.
class StatusDraft {
 public:
  StatusDraft(const Object& object, Time now)
      : conditions_(object.status()["conditions"].items()),
        generation_(object.generation()),
        now_(now) {}

  // Nothing removes the condition.
  void put(std::string_view type, const std::optional<Verdict>& verdict) {
    auto* held = std::ranges::find(conditions_, type, [](JsonView c) { return c["type"].text(); });
    if (!verdict) {
      if (held != conditions_.end()) conditions_.erase(held);
      return;
    }
    if (held == conditions_.end()) held = &conditions_.emplace_back(nullptr);
    const JsonView before(*held);
    const std::string since = before["status"].text() == verdict->state
                                  ? before["lastTransitionTime"].string()
                                  : format_time(now_);
    *held = JsonObject{{"type", type},
                       {"status", verdict->state},
                       {"reason", verdict->reason},
                       {"message", verdict->message},
                       {"lastTransitionTime", since},
                       {"observedGeneration", generation_}};
  }

  Json finish() { return JsonObject{{"conditions", std::move(conditions_)}}; }

 private:
  JsonArray conditions_;
  int64_t generation_;
  Time now_;
};

std::vector<std::string> addresses_of(const Object& pod) {
  std::vector<std::string> addresses;
  for (const JsonView entry : pod.status()["podIPs"].items()) {
    addresses.push_back(entry["ip"].string());
  }
  return addresses;
}

Verdict suspension_of(const Object& sandbox, const Findings& found) {
  if (!is_suspended(sandbox)) return {"False", "NotSuspended", "Sandbox is not suspended"};
  if (!found.pod_is_known) {
    return {"Unknown", "PodStateUnknown",
            "Pod state is unknown. Sandbox suspension cannot be confirmed"};
  }
  if (found.pause.stage == PauseStage::kFrozen || found.pause.stage == PauseStage::kMoving) {
    return {"True", "PodFrozen", "Pod has been frozen. Sandbox is suspended"};
  }
  if (found.pause.failure && found.pause.stage < PauseStage::kReleasing) {
    return {"False", "CheckpointFailed", found.pause.failure->message};
  }
  if (!found.pod) return {"True", "PodTerminated", "Pod has been terminated. Sandbox is suspended"};
  if (!found.pod->controlled_by(sandbox)) {
    return {"False", "PodNotOwned",
            "Refused to delete pod because it is not owned by this sandbox"};
  }
  return {"False", "PodTerminating", "Pod is terminating. Sandbox is suspending"};
}

// A pod that is being deleted ends too, and the next one takes its place.
std::optional<Verdict> ending_of(const Object* pod, const Findings& found) {
  if (pod == nullptr || pod->deleting() || found.pod_is_replaced) return std::nullopt;
  const plan::Phase phase = phase_of(*pod);
  if (phase == plan::Phase::kFailed) return Verdict{"True", "PodFailed", "Pod failed"};
  if (phase != plan::Phase::kSucceeded) return std::nullopt;
  return Verdict{"True", "PodSucceeded", "Pod completed successfully"};
}

std::optional<Verdict> scheduling_of(const Object* pod, const Findings& found) {
  constexpr const char* kUnknown = "PodSchedulingUnknown";
  if (!found.pod_is_known) {
    return Verdict{"Unknown", kUnknown,
                   "Pod state is unknown. Pod scheduling cannot be determined"};
  }
  if (pod == nullptr) return std::nullopt;
  auto own = Verdict::of(find_condition(pod->status(), "PodScheduled"));
  if (!own) {
    return Verdict{"Unknown", kUnknown, "Pod has not reported a PodScheduled condition yet"};
  }
  if (own->reason.empty()) own->reason = own->state == "True" ? "PodScheduled" : kUnknown;
  return own;
}

Verdict pod_readiness_of(const Object* pod) {
  const auto unready = [](std::string message) {
    return Verdict{"False", "DependenciesNotReady", std::move(message)};
  };
  if (pod == nullptr) return unready("Pod does not exist");
  if (const plan::Phase phase = phase_of(*pod); phase != plan::Phase::kRunning) {
    return unready(fmt::format("Pod exists with phase: {}", name_of(phase)));
  }
  if (!condition_holds(pod->status(), "Ready") || pod->deleting()) {
    return unready("Pod is Running but not Ready");
  }
  if (addresses_of(*pod).empty()) return unready("Pod is Ready but has no podIPs yet");
  return {"True", "DependenciesReady", "Pod is Ready"};
}

Verdict readiness_of(const Object& sandbox, const Object* pod, const Findings& found) {
  if (found.refusal) return {"False", found.refusal->reason, found.refusal->message};
  if (is_suspended(sandbox)) {
    return {"False", "SandboxSuspended",
            found.pod && found.pause.stage != PauseStage::kFrozen ? "Sandbox is suspending"
                                                                  : "Sandbox is suspended"};
  }
  if (found.pause.stage != PauseStage::kAwake || (pod != nullptr && awaits_restore(*pod))) {
    return {"False", "DependenciesNotReady",
            found.pause.failure ? "Sandbox could not resume: " + found.pause.failure->message
                                : "Sandbox is resuming"};
  }
  if (const auto ending = ending_of(pod, found)) return {"False", ending->reason, ending->message};
  Verdict verdict = pod_readiness_of(pod);
  if (found.service) verdict.message += "; Service Exists";
  return verdict;
}

std::optional<Verdict> trouble_of(const Object& sandbox, const Object* pod) {
  if (const Result<> checked = check_options(sandbox); !checked) {
    return Verdict{"True", "InvalidOption", checked.error().message};
  }
  if (pod == nullptr || pod->deleting()) return std::nullopt;
  if (std::string trouble = container_trouble(*pod); !trouble.empty()) {
    return Verdict{"True", "ContainerTrouble", std::move(trouble)};
  }
  if (!agent_container_of(sandbox, false).empty() && !agent_container_in(*pod).present()) {
    return Verdict{"True", "AgentMissing", "the pod was made without the agent; the next has it"};
  }
  return std::nullopt;
}

Verdict claim_readiness_of(const Object* sandbox, const std::optional<Refusal>& refusal) {
  if (refusal) return {"False", refusal->reason, refusal->message};
  if (sandbox == nullptr || sandbox->deleting()) {
    return {"False", "SandboxMissing", "Sandbox does not exist"};
  }
  Verdict verdict = Verdict::of(find_condition(sandbox->status(), "Ready"))
                        .value_or(Verdict{"False", "SandboxNotReady", "Sandbox is not ready"});
  if (verdict.reason == "SandboxExpired") {
    verdict.message = "Underlying Sandbox resource has expired independently of the Claim.";
  }
  return verdict;
}

void record_sandbox(Json& status, const Object* sandbox) {
  if (sandbox == nullptr) return;
  place(status, {"sandbox", "name"}) = sandbox->name();
  if (const JsonView addresses = sandbox->status()["podIPs"]; addresses.present()) {
    place(status, {"sandbox", "podIPs"}) = addresses.json();
  }
}

}  // namespace

Json sandbox_status(const Object& sandbox, const Findings& found, std::string_view cluster_domain,
                    Time now) {
  const Object* pod = found.pod && found.pod->controlled_by(sandbox) ? found.pod.get() : nullptr;
  StatusDraft draft(sandbox, now);
  draft.put("Ready", readiness_of(sandbox, pod, found));
  draft.put("Suspended", suspension_of(sandbox, found));
  draft.put("PodScheduled", scheduling_of(pod, found));
  draft.put("Finished", ending_of(pod, found));
  draft.put(kTroubleCondition, trouble_of(sandbox, pod));

  Json status = draft.finish();
  place(status, {"selector"}) = fmt::format("{}={}", kNameHashLabel, name_hash(sandbox.name()));
  if (found.service) {
    place(status, {"service"}) = sandbox.name();
    place(status, {"serviceFQDN"}) =
        fmt::format("{}.{}.svc.{}", sandbox.name(), sandbox.ns(), cluster_domain);
  }
  if (pod == nullptr) return status;
  if (const auto addresses = addresses_of(*pod); !addresses.empty()) {
    place(status, {"podIPs"}) = json_of(addresses);
  }
  if (const JsonView node = pod->spec()["nodeName"]; node.present()) {
    place(status, {"nodeName"}) = node.json();
  }
  return status;
}

Json expired_sandbox_status(const Object& sandbox, Time now) {
  StatusDraft draft(sandbox, now);
  draft.put("Ready", Verdict{"False", "SandboxExpired", "Sandbox has expired"});
  draft.put("PodScheduled", std::nullopt);
  draft.put(kTroubleCondition, std::nullopt);
  return draft.finish();
}

Json claim_status(const Object& claim, const Object* sandbox, const std::optional<Refusal>& refusal,
                  Time now) {
  StatusDraft draft(claim, now);
  draft.put("Ready", claim_readiness_of(sandbox, refusal));
  const JsonView its = sandbox == nullptr ? JsonView() : sandbox->status();
  draft.put("Finished", Verdict::of(find_condition(its, "Finished")));
  std::optional<Verdict> trouble = Verdict::of(find_condition(its, kTroubleCondition));
  if (const auto field = sandbox == nullptr ? "" : edited_too_late(claim, *sandbox);
      !field.empty()) {
    trouble = {"True", "NotApplied",
               fmt::format("{} is read only until a sandbox is bound", field)};
  }
  draft.put(kTroubleCondition, trouble);
  Json status = draft.finish();
  record_sandbox(status, sandbox);
  return status;
}

Json expired_claim_status(const Object& claim, const Object* sandbox, Time now) {
  StatusDraft draft(claim, now);
  draft.put("Ready", Verdict{"False", "ClaimExpired", "Claim expired. Sandbox cleanup initiated."});
  draft.put(kTroubleCondition, std::nullopt);
  Json status = draft.finish();
  record_sandbox(status, sandbox);
  return status;
}

}  // namespace sandbar::agentsandbox

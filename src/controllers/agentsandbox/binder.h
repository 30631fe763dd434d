#pragma once

#include <optional>
#include <vector>

#include "controllers/agentsandbox/handed_env.h"
#include "controllers/agentsandbox/status.h"
#include "controllers/stock.h"

namespace sandbar::agentsandbox {

// Where a claim's Sandbox may come from.
struct Supply {
  ObjectPtr source;  // The SandboxTemplate.
  std::vector<ObjectPtr> pools;
};

// Gives a claim exactly one Sandbox, however stale the cache and however many controllers run.
//
// The choice is first written to the claim, at the version read, so only one choice is ever open.
// It is given up only once the store shows that it can never be carried out: the member is gone, is
// going, or is another's.
class Binder {
 public:
  // With neither, the claim should wait for a member that is starting.
  struct Binding {
    ObjectPtr sandbox;
    std::optional<Refusal> refusal;
  };

  Binder(const Context& context, Stock& stock, HandedEnv& env);

  // The claim's Sandbox as the cache has it, or null.
  [[nodiscard]] ObjectPtr find(const Object& claim) const;
  // The same, but a Sandbox that the claim names is taken to be gone only if the store says so.
  Task<Result<ObjectPtr>> recall(ObjectPtr claim);
  // For a claim that has none. `claim` follows the writes made to it.
  Task<Result<Binding>> bind(ObjectPtr& claim, Supply supply, Object cold, bool may_wait);

 private:
  [[nodiscard]] bool suits(const Object& member, const Object& claim, const Supply& supply) const;
  ObjectPtr pick(const Object& claim, const Supply& supply);
  [[nodiscard]] bool has_starting(const Supply& supply) const;
  // The Sandbox that the claim has chosen already, if it is or can still be the claim's.
  Task<Result<ObjectPtr>> reopen(ObjectPtr claim, const Supply& supply);
  Task<Result<ObjectPtr>> choose(const Object& claim, std::string_view name);
  Task<Result<Binding>> start_cold(ObjectPtr claim, Object cold);

  Context context_;
  Stock& stock_;
  HandedEnv& env_;
  Cache& claims_;
  Cache& sandboxes_;
};

}  // namespace sandbar::agentsandbox

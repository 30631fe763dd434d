#pragma once

#include <boost/system/result.hpp>
#include <optional>
#include <string>

#include "objects/object.h"
#include "objects/pause.h"

// Upstream's conditions, reasons and messages.
namespace sandbar::agentsandbox {

// Why an object is not Ready, as its condition is to say.
struct Refusal {
  std::string reason;
  std::string message;

  static Refusal of(const Error& error) {
    return {"ReconcilerError", "Error seen: " + error.message};
  }
};

template <class T = void>
using Checked = boost::system::result<T, Refusal>;

// What the controller found of a Sandbox's children.
struct Findings {
  ObjectPtr pod;  // Its own, or another's that has its name.
  ObjectPtr service;
  std::optional<Refusal> refusal;
  PauseRecord pause;
  bool pod_is_known = true;
  bool pod_is_replaced = false;  // It was evicted, and its end is not the Sandbox's.
};

Json sandbox_status(const Object& sandbox, const Findings& found, std::string_view cluster_domain,
                    Time now);
Json expired_sandbox_status(const Object& sandbox, Time now);

// `sandbox` may be null.
Json claim_status(const Object& claim, const Object* sandbox, const std::optional<Refusal>& refusal,
                  Time now);
Json expired_claim_status(const Object& claim, const Object* sandbox, Time now);

}  // namespace sandbar::agentsandbox

#pragma once

#include <optional>
#include <string>

#include "controllers/context.h"
#include "objects/quota.h"

namespace sandbar::kruise {

// What an owner asks of one sandbox.
struct Order {
  ObjectPtr source;  // A SandboxSet, or a SandboxTemplate.
  std::string ns;    // Where the sandbox is to be, if not beside its source. It is then made anew.
  std::string owner;
  std::string name;  // Or, if it ends in '-', what its name begins with. It is then made anew.
  Quota quota;
  std::optional<std::string> id_prefix;  // With one, even empty, it gets an E2B id.
  StringMap labels;
  StringMap annotations;
  StringMap pod_labels;
  StringMap pod_annotations;
  StringMap env;

  // For the first container. A pool's member is changed in place, unless it must be made anew.
  bool anew = false;
  std::string image;
  StringMap requests;
  StringMap limits;
  bool restores = false;  // A pool's member is given the checkpoint that pod_annotations names.

  std::optional<Time> shutdown_time;
  std::optional<Duration>
      lifetime;  // Instead of that, counted from when it is ready. It may end in a pause.
  // Instead of either: it has no end once it is delivered, which costs a second write.
  bool endless = false;

  bool create_on_no_stock = true;
  bool wait_for_stock = false;  // If it may not create.
  bool keep_failed = false;
  std::optional<Duration> keep_failed_for;  // For ever, without this.
  Time ready_by;
  Duration ready_time = Duration::max();  // For any one sandbox.

  [[nodiscard]] bool is_bespoke() const {
    return restores || !image.empty() || !requests.empty() || !limits.empty();
  }
  // The digest of its Idempotency-Key, if it has one.
  [[nodiscard]] std::string_view repeat_key() const;
};

std::string_view repeat_key_of(const Object& sandbox);
// Whether a claimed sandbox has started, and its claimer has nothing left to do to it.
bool is_delivered(const Object& sandbox);

// Gives a blueprint the order's image and resources.
void tailor(Json& blueprint, const Order& order);

// Makes a pool's member, or a Sandbox that is yet to be created, the owner's.
Result<> sign_over(Object& sandbox, const Order& order, const Context& context,
                   std::string_view claimer);

// The patch that ends what was provisional, for a sandbox that is ready at `now`.
Json settling_patch(const Object& sandbox, const Order& order, Time now);
// The patch for a sandbox that was not delivered, before it is kept aside or removed.
Json failure_patch(const Order& order, Time now);

}  // namespace sandbar::kruise

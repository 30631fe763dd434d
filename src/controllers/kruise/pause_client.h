#pragma once

#include <functional>
#include <optional>
#include <string>

#include "controllers/kruise/quotas.h"
#include "controllers/object_waits.h"
#include "objects/kruise_pause.h"

namespace sandbar::kruise {

struct PauseOrder {
  std::string levels;     // For read_levels().
  bool cold = false;      // Its memory is not wanted, so no request may wake it.
  std::string retention;  // For read_retention(). Empty for the sandbox's own.
};

struct ResumeOrder {
  Duration lifetime{};  // From when it is awake, unless it never had a deadline.
  bool cold = false;
  std::optional<bool> auto_pause;  // From now on.
  bool by_traffic = false;  // Unless wakes_on_traffic(), only wait for a wake that is under way.
};

// Asks the controller to pause or wake a claimed Sandbox, and waits for its answer. A request that
// fails is taken back, so the sandbox stays as it was. Any number of processes may each have one.
class PauseClient {
 public:
  // Just under the 60 s after which the SDKs give up.
  static constexpr Duration kPatience = 55s;

  explicit PauseClient(const Context& context);

  // Fails with kAlreadyExists if it was paused already, and kNotFound if it has gone.
  Task<Result<ObjectPtr>> pause(ObjectPtr sandbox, PauseOrder order);
  // However many ask at once, there is one write.
  Task<Result<ObjectPtr>> resume(ObjectPtr sandbox, ResumeOrder order);
  // Empty for ever.
  Task<Result<>> set_retention(ObjectPtr sandbox, std::string retention);

 private:
  // Gives a merge patch, or null for no change.
  using Edit = std::function<Json(const Object&)>;
  struct Change {
    ObjectPtr sandbox;  // As it is afterwards.
    Json undo;          // Null if nothing was written.
  };

  Task<Result<Change>> change(ObjectPtr sandbox, Edit edit);
  Task<Result<Change>> ask_to_resume(ObjectPtr sandbox, ResumeOrder order);
  Task<> take_back(Change made);

  Executor& executor_;
  Cache& sandboxes_;
  Quotas quotas_;
  ObjectWaits waits_;
  Locks locks_;
};

}  // namespace sandbar::kruise

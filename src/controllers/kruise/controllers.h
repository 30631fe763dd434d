#pragma once

#include "controllers/dialect.h"
#include "controllers/kruise/checkpoint_controller.h"
#include "controllers/kruise/claim_controller.h"
#include "controllers/kruise/sandbox_controller.h"
#include "controllers/kruise/set_controller.h"
#include "controllers/kruise/update_controller.h"

namespace sandbar::kruise {

// The dialect's controllers, and what they share with the manager.
class Controllers final : public Dialect {
 public:
  explicit Controllers(const Context& context)
      : rush_(context.executor),
        stock_(context),
        agents_(context),
        allocator_(context, agents_),
        sandboxes_(context, agents_),
        sets_(context, stock_, rush_),
        claims_(context, allocator_, rush_),
        updates_(context),
        checkpoints_(context, sandboxes_.keeper()) {}

  void start() override {
    updates_.start();
    checkpoints_.start();
    sandboxes_.start();
    sets_.start();
    claims_.start();
  }

  Allocator& allocator() { return allocator_; }

 private:
  Rush rush_;
  Stock stock_;
  AgentInit agents_;
  Allocator allocator_;
  SandboxController sandboxes_;
  SetController sets_;
  ClaimController claims_;
  UpdateController updates_;
  CheckpointController checkpoints_;
};

}  // namespace sandbar::kruise

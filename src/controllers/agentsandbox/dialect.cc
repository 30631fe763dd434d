#include "controllers/dialect.h"

#include "controllers/agentsandbox/blueprint.h"
#include "controllers/agentsandbox/claim_controller.h"
#include "controllers/agentsandbox/member_controller.h"
#include "controllers/agentsandbox/pool_controller.h"
#include "controllers/agentsandbox/sandbox_controller.h"
#include "controllers/agentsandbox/template_controller.h"
#include "objects/agentsandbox.h"

namespace sandbar::agentsandbox {
namespace {

class Controllers final : public Dialect {
 public:
  explicit Controllers(const Context& context)
      : rush_(context.executor),
        stock_(context.caches.of(sandbox_kind()), spot_in_pool),
        env_(context),
        sandboxes_(context, env_, rush_),
        templates_(context),
        members_(context),
        pools_(context, stock_, rush_),
        claims_(context, stock_, env_, rush_) {}

  void start() override {
    templates_.start();
    sandboxes_.start();
    members_.start();
    pools_.start();
    claims_.start();
  }

 private:
  Rush rush_;
  Stock stock_;
  HandedEnv env_;
  SandboxController sandboxes_;
  TemplateController templates_;
  MemberController members_;
  PoolController pools_;
  ClaimController claims_;
};

}  // namespace

std::unique_ptr<Dialect> make_dialect(const Context& context) {
  return std::make_unique<Controllers>(context);
}

}  // namespace sandbar::agentsandbox

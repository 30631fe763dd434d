#pragma once

#include <map>

#include "controllers/kruise/directory.h"
#include "controllers/kruise/pause_client.h"
#include "gateway/breaker.h"
#include "gateway/routes.h"

namespace sandbar::gateway {

// The routes of kruise Sandboxes. Tokens are derived as a sandbox changes, not per request.
class SandboxRoutes final : public Routes {
 public:
  static constexpr size_t kMostHeld = 4096;
  // The least time for which traffic wakes a sandbox.
  static constexpr Duration kShortestWake = 300s;

  SandboxRoutes(const Context& context, kruise::Directory& directory);

  [[nodiscard]] RoutePtr find(std::string_view id) const override;
  [[nodiscard]] RoutePtr find_if(const std::function<bool(const Route&)>& test) const override;
  Task<Result<RoutePtr>> seek(std::string id) override;
  Task<bool> catch_up() override { return directory_.catch_up(); }
  Task<Result<RoutePtr>> wake(std::string id) override;

 private:
  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);

  Executor& executor_;
  const Vault& vault_;
  kruise::Directory& directory_;
  kruise::PauseClient pauses_;
  Breaker held_{"requests held for a wake", kMostHeld};
  Ration second_looks_{100, 200};
  std::map<std::string, RoutePtr, std::less<>> by_uid_;
  Subscription listening_;
};

}  // namespace sandbar::gateway

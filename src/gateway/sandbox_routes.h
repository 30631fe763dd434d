#pragma once

#include <map>

#include "controllers/kruise/directory.h"
#include "gateway/routes.h"

namespace sandbar::gateway {

// The routes of kruise Sandboxes. Tokens are derived as a sandbox changes, not per request.
class SandboxRoutes final : public Routes {
 public:
  SandboxRoutes(const Context& context, kruise::Directory& directory);

  [[nodiscard]] RoutePtr find(std::string_view id) const override;
  [[nodiscard]] RoutePtr find_if(const std::function<bool(const Route&)>& test) const override;
  Task<Result<RoutePtr>> seek(std::string id) override;
  Task<bool> catch_up() override { return directory_.catch_up(); }

 private:
  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);

  const Vault& vault_;
  kruise::Directory& directory_;
  std::map<std::string, RoutePtr, std::less<>> by_uid_;
  Subscription listening_;
};

}  // namespace sandbar::gateway

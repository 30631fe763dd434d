#pragma once

#include <map>

#include "gateway/routes.h"
#include "objects/vault.h"
#include "store/sandbox_ids.h"

namespace sandbar::gateway {

// The routes of the Sandboxes in a cache. Tokens are derived as a sandbox changes, not per request.
class SandboxRoutes final : public Routes {
 public:
  SandboxRoutes(Cache& sandboxes, const Vault& vault);

  [[nodiscard]] RoutePtr find(std::string_view id) const override;
  [[nodiscard]] RoutePtr find_if(const std::function<bool(const Route&)>& test) const override;

 private:
  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);

  const Vault& vault_;
  SandboxIds ids_;
  std::map<std::string, RoutePtr, std::less<>> by_uid_;
  Subscription listening_;
};

}  // namespace sandbar::gateway

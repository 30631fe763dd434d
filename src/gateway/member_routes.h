#pragma once

#include <map>
#include <string>

#include "controllers/opensandbox/members.h"
#include "gateway/routes.h"

namespace sandbar::gateway {

// The routes of batches' members that run the agent. A route ends when its pod leaves the batch.
class MemberRoutes final : public Routes {
 public:
  MemberRoutes(opensandbox::Members& members, const Vault& vault);

  [[nodiscard]] RoutePtr find(std::string_view id) const override;
  [[nodiscard]] RoutePtr find_if(const std::function<bool(const Route&)>& test) const override;
  Task<Result<RoutePtr>> seek(std::string id) override;

 private:
  struct Made {
    std::weak_ptr<const Object> from;
    RoutePtr route;
  };

  [[nodiscard]] RoutePtr route_of(const opensandbox::Member& member) const;

  opensandbox::Members& members_;
  const Vault& vault_;
  // So that tokens are not derived for each request. By the batch's uid, and the index.
  mutable std::map<std::string, std::map<size_t, Made>, std::less<>> made_;
  Subscription listening_;
};

}  // namespace sandbar::gateway

#pragma once

#include <memory>
#include <vector>

#include "cli/front.h"
#include "gateway/gateway.h"
#include "manager/router.h"

namespace sandbar::cli {

// What a dialect needs in order to add its routes and protocols to a Front.
struct FrontSite {
  const Context& context;
  const FrontOptions& options;
  gateway::Gateway& gateway;
  manager::Router* router;  // Null in a process that serves no API.
  std::vector<std::shared_ptr<void>>& kept;
  // To be set to what takes every request on --router-listen.
  gateway::Protocol*& router_port;

  // Makes a part that lasts as long as the front.
  template <class Part, class... Args>
  Part& keep(Args&&... args) const {
    auto part = std::make_shared<Part>(std::forward<Args>(args)...);
    kept.push_back(part);
    return *part;
  }
};

// Each is called only if its dialect is served.
void add_kruise_front(const FrontSite& site);
void add_opensandbox_front(const FrontSite& site);
void add_agentsandbox_front(const FrontSite& site);

}  // namespace sandbar::cli

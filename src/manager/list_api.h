#pragma once

#include <map>

#include "controllers/kruise/directory.h"
#include "manager/requests.h"
#include "manager/router.h"
#include "manager/sandbox_view.h"

namespace sandbar::manager {

// GET /sandboxes, with and without /v2. Only a listing's first page looks at every sandbox, so
// reading all its pages costs in step with their number.
class ListApi {
 public:
  ListApi(const Context& context, const Options& options, kruise::Directory& directory,
          Router& router);

  // With what it takes to count the sandbox without reading it.
  struct Entry {
    ObjectPtr sandbox;
    std::string ns;
    Time runs_until = Time::min();
  };
  using Ordered = std::multimap<Position, Entry>;

 private:
  Task<Reply> list(bool v2, Request& request);
  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);

  Executor& executor_;
  kruise::Directory& directory_;
  Cache& sandboxes_;
  SandboxViews views_;
  Ordered cached_;  // All but pools' members.
  Subscription listening_;
};

}  // namespace sandbar::manager

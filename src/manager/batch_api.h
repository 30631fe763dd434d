#pragma once

#include <optional>

#include "controllers/opensandbox/members.h"
#include "manager/batch_request.h"
#include "manager/router.h"
#include "manager/templates.h"

namespace sandbar::manager {

// The routes behind `sandbar batch run`. They let a key make batches from what an operator has
// provided, and read any batch of its team.
class BatchApi {
 public:
  struct Options {
    bool has_templates = true;  // Whether the kruise kinds are served.
    std::function<Result<>()> has_room;
  };

  BatchApi(const Context& context, opensandbox::Members& members, Options options, Router& router);

 private:
  Task<Reply> create(Request& request);
  Task<Reply> get(Request& request);
  Task<Reply> remove(Request& request);
  Task<Reply> send_output(Request& request);

  Task<Result<Object>> make_batch(const Request& request, BatchRequest wanted);
  Task<Result<ObjectPtr>> batch_at(Key key);
  Task<Result<>> until_changed(ObjectPtr batch);
  [[nodiscard]] Json view_of(const ObjectPtr& batch) const;

  Context context_;
  opensandbox::Members& members_;
  Options options_;
  std::optional<Templates> templates_;
  Signal changed_;
  Subscription listening_;
};

}  // namespace sandbar::manager

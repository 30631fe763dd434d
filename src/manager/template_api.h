#pragma once

#include "manager/router.h"
#include "manager/templates.h"

namespace sandbar::manager {

// The /templates routes that need no build.
class TemplateApi {
 public:
  TemplateApi(const Context& context, const Templates& templates, Router& router);

 private:
  Task<Reply> list(Request& request);
  Task<Reply> get(Request& request);
  Task<Reply> remove(Request& request);
  [[nodiscard]] JsonObject build_of(const Object& source) const;

  const Templates& templates_;
  const Cache& referred_;
};

}  // namespace sandbar::manager

#pragma once

#include "controllers/opensandbox/members.h"
#include "manager/options.h"
#include "manager/router.h"

namespace sandbar::manager {

// The E2B routes that an SDK needs to use a batch's member as a sandbox.
class MemberApi {
 public:
  MemberApi(const Context& context, opensandbox::Members& members, const Options& options,
            Router& router);

 private:
  Task<Result<opensandbox::Member>> member_in(const Request& request);
  [[nodiscard]] JsonObject identity(const opensandbox::Member& member,
                                    const Request& request) const;
  Task<Reply> connect(Request& request);
  Task<Reply> get(Request& request);
  Task<Reply> refuse_change(Request& request);

  Context context_;
  opensandbox::Members& members_;
  const Options& options_;
};

}  // namespace sandbar::manager

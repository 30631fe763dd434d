#pragma once

#include <functional>

#include "controllers/kruise/allocator.h"
#include "manager/replays.h"
#include "manager/requests.h"
#include "manager/router.h"
#include "manager/templates.h"
#include "store/sandbox_ids.h"

namespace sandbar::manager {

// Says why no sandbox can be made now, if none can.
using RoomCheck = std::function<Result<>()>;

// E2B's /sandboxes routes, and /health.
class SandboxApi {
 public:
  static constexpr size_t kMostSandboxes = 20'000;
  static constexpr size_t kMostCreatesAtOnce = 2'000;
  // Just under the 60 s after which the SDKs give up.
  static constexpr Duration kReadyTime = 55s;

  SandboxApi(const Context& context, kruise::Allocator& allocator, RoomCheck has_room,
             Router& router);

 private:
  Task<Reply> health(Request& request);
  Task<Reply> create(bool v2, Request& request);
  Task<Reply> list(bool v2, Request& request);
  Task<Reply> get(Request& request);
  Task<Reply> kill(Request& request);
  Task<Reply> connect(bool v2, Request& request);
  Task<Reply> set_timeout(Request& request);

  Result<kruise::Order> order_for(const Request& request, const NewSandbox& wanted) const;
  Task<Result<Json>> make(kruise::Order order);
  Task<Reply> create_once(Request& request, const NewSandbox& wanted);
  Result<ObjectPtr> find_running(const Request& request) const;
  Task<Result<ObjectPtr>> move_deadline(Request& request, Duration timeout, bool may_shorten);

  Context context_;
  kruise::Allocator& allocator_;
  RoomCheck has_room_;
  Cache& sandboxes_;
  SandboxIds ids_;
  Templates templates_;
  Replays replays_;
  size_t creating_ = 0;
};

}  // namespace sandbar::manager

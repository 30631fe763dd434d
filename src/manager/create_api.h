#pragma once

#include <functional>

#include "controllers/kruise/allocator.h"
#include "manager/replays.h"
#include "manager/requests.h"
#include "manager/router.h"
#include "manager/team_pools.h"
#include "manager/templates.h"
#include "manager/volumes.h"

namespace sandbar::manager {

// Says why no sandbox can be made now, if none can.
using RoomCheck = std::function<Result<>()>;

// POST /sandboxes, with and without /v2.
class CreateApi {
 public:
  static constexpr size_t kMostSandboxes = 20'000;
  static constexpr size_t kMostCreatesAtOnce = 4'000;  // Shared among teams.

  CreateApi(const Context& context, const Options& options, const Templates& templates,
            kruise::Allocator& allocator, RoomCheck has_room, Router& router);

  [[nodiscard]] Volumes& volumes() { return volumes_; }

 private:
  Task<Reply> create(bool v2, Request& request);
  Task<Reply> create_once(Request& request, NewSandbox wanted);
  // Nothing if the key is new.
  Task<std::optional<Reply>> repeat(Request& request, const NewSandbox& wanted,
                                    const std::string& key, const std::string& digest);
  Task<Result<ObjectPtr>> make(const Request& request, NewSandbox wanted);
  Reply answer(Request& request, const Result<ObjectPtr>& made) const;

  Context context_;
  const Options& options_;
  const Templates& templates_;
  kruise::Allocator& allocator_;
  RoomCheck has_room_;
  Cache& sandboxes_;
  SandboxViews views_;
  Replays replays_;
  TeamPools team_pools_;
  Volumes volumes_;
  Shares creating_{kMostCreatesAtOnce, "creates under way"};
};

}  // namespace sandbar::manager

#pragma once

#include "controllers/context.h"
#include "manager/router.h"

namespace sandbar::manager {

// /api-keys and /teams. A team needs no record: it is the namespace that its keys name.
class KeyApi {
 public:
  static constexpr size_t kMostKeysOfTeam = 100;
  static constexpr size_t kMostKeyBytes = size_t{900} << 10U;  // A Secret holds 1 MiB.

  // If `replicated`, the store is a cluster's, and a write is answered once all replicas go by it.
  KeyApi(const Context& context, KeyRing& keys, bool replicated, Router& router);

 private:
  Task<Reply> list(Request& request);
  Task<Reply> list_teams(Request& request);
  Task<Reply> create(Request& request);
  Task<Reply> revoke(Request& request);

  Task<Result<std::vector<KeyRecord>>> visible_to(const Principal& asker);
  Task<Result<>> check_team(std::string team);
  Task<Result<>> add_record(const KeyRecord& record);
  Task<> await_replicas();

  Context context_;
  Store& store_;
  KeyRing& keys_;
  bool replicated_;
};

}  // namespace sandbar::manager

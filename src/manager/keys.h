#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/executor.h"
#include "manager/key_records.h"
#include "objects/object.h"
#include "objects/quota.h"
#include "store/cache.h"

namespace sandbar::manager {

// Who is asking. A team is a namespace; an admin reaches all of them.
struct Principal {
  std::string key_id;
  std::string team;
  bool admin = false;
  bool root = false;  // Has shown the server's own key, which alone reaches objects and images.
  Quota quota;

  [[nodiscard]] bool may_use(const Object& object) const { return admin || object.ns() == team; }
};

// A new key, in the form that every SDK accepts.
std::string make_api_key(Executor& executor);

// Takes each key as it is, and in its SDK form.
//
// Stored keys are read, not watched, since nothing bounds how far a watch may lag. No answer rests
// on a read older than the trust time, so that long after a write, every replica goes by it.
class KeyRing {
 public:
  // For a store that other processes write to.
  static constexpr Duration kReplicaTrust = 2s;

  // Unless `check_keys`, anyone is an admin.
  explicit KeyRing(std::string_view admin_key, bool check_keys = true);
  ~KeyRing();

  // Also accepts the keys in the Secrets of `ns`. With a `trust` of 0 it reads them for each use.
  void follow_store(Executor& executor, Store& store, std::string ns, Duration trust);

  // Fails with kUnauthenticated, or with kUnavailable while those Secrets cannot be read. The admin
  // key never waits for them.
  Task<Result<Principal>> identify(std::string_view key);
  // What stands for the key with this id for as long as it is valid. Fails as identify() does.
  Task<Result<std::string>> fingerprint(std::string id);
  // Every stored key.
  Task<Result<std::vector<KeyRecord>>> records();

 private:
  class Stored;

  bool check_keys_;
  std::optional<KeyRecord> admin_;
  std::unique_ptr<Stored> stored_;
};

}  // namespace sandbar::manager

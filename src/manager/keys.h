#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/executor.h"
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
// OpenKruise's wrapping of any key in that form.
std::string sdk_form_of(std::string_view key);

// Takes each key as it is, and in its SDK form.
class KeyRing {
 public:
  static constexpr std::string_view kStoreName = "e2b-key-store";

  // Unless `check_keys`, anyone is an admin.
  explicit KeyRing(std::string_view admin_key, bool check_keys = true);

  // Also accepts the keys that OpenKruise keeps in the Secret kStoreName of `ns`, as they change.
  void follow_store(Executor& executor, Store& store, std::string ns);

  // Fails with kUnauthenticated, or with kUnavailable while that Secret is yet to be read.
  [[nodiscard]] Result<Principal> identify(std::string_view key) const;

 private:
  using ByDigest = std::map<std::string, Principal>;

  static void add(ByDigest& keys, std::string_view key, const Principal& principal);
  void read_store(const ObjectPtr& secret);

  bool check_keys_;
  ByDigest own_;
  ByDigest stored_;
  // Not among the shared caches: without the right to read it, the admin is still served.
  std::optional<Cache> store_;
  Subscription listening_;
};

}  // namespace sandbar::manager

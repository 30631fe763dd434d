#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/executor.h"
#include "objects/object.h"

namespace sandbar::manager {

// Who is asking. A team is a namespace; the admin reaches all of them.
struct Principal {
  std::string key_id;
  std::string team;
  bool admin = false;

  [[nodiscard]] bool may_use(const Object& object) const { return admin || object.ns() == team; }
};

// A new key, in the form that every SDK accepts.
std::string make_api_key(Executor& executor);

class KeyRing {
 public:
  explicit KeyRing(std::string_view admin_key);

  // Fails with kUnauthenticated.
  [[nodiscard]] Result<Principal> identify(std::string_view key) const;

 private:
  std::string admin_digest_;
};

}  // namespace sandbar::manager

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "controllers/context.h"

namespace sandbar::opensandbox {

// One index of a batch, and the pod that is there now.
struct Member {
  ObjectPtr batch;
  size_t index = 0;
  ObjectPtr pod;  // Null while the index has none.

  // An E2B id. It names the index, so it outlasts a lost pod.
  [[nodiscard]] std::string id() const;
  [[nodiscard]] bool has_agent() const;
  // Whether its agent should be answering.
  [[nodiscard]] bool reachable() const;
  // Each is good for this pod in this batch alone.
  [[nodiscard]] std::string access_token(const Vault& vault) const;
  [[nodiscard]] std::string traffic_token(const Vault& vault) const;
};

// Finds batches' members in the caches. It does its work when asked, so an allocation pays nothing.
class Members {
 public:
  // `replicated` says that the caches may be behind the store.
  Members(const Context& context, bool replicated);

  static bool is_member_id(std::string_view id);

  [[nodiscard]] Cache& batches() const { return batches_; }
  // Nothing if no batch has that index.
  [[nodiscard]] std::optional<Member> find(std::string_view id) const;
  [[nodiscard]] Member at(const ObjectPtr& batch, size_t index) const;
  [[nodiscard]] size_t count(const ObjectPtr& batch) const { return names_in(batch).size(); }

  // Like find(), but waits a moment for a cache that may be behind, until `enough` holds. That
  // costs the store nothing, so anyone may cause it.
  Task<std::optional<Member>> seek(std::string id, bool (*enough)(const Member&));
  // The same from the store, where the caches may be behind it. Fails with kNotFound.
  Task<Result<ObjectPtr>> latest_batch(Key key);
  Task<Result<Member>> latest(Key batch, size_t index);

 private:
  struct Known {
    Key key;
    ObjectPtr read_from;
    std::vector<std::string> pods;
  };

  [[nodiscard]] const std::vector<std::string>& names_in(const ObjectPtr& batch) const;
  [[nodiscard]] Cache& pods_of(const Object& batch) const;

  Executor& executor_;
  bool replicated_;
  size_t seekers_ = 0;
  Cache& batches_;
  Cache& pooled_;
  Cache& unpooled_;
  mutable std::map<std::string, Known, std::less<>> by_stem_;  // Of its members' ids.
  Subscription listening_;
};

}  // namespace sandbar::opensandbox

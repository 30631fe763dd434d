#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "controllers/context.h"
#include "manager/sandbox_view.h"

namespace sandbar::manager {

// What each Idempotency-Key has made. The record is an annotation that is written with the claim
// itself, so it survives a crash. Once the sandbox has gone it is kept in memory for a while.
class Replays {
 public:
  static constexpr size_t kMostEnded = 10'000;
  static constexpr Duration kKeepEnded = 1h;

  struct Record {
    std::string request;  // A digest of it.
    bool in_progress = false;
    ObjectPtr sandbox;  // While it exists.
    std::string reply;  // After that.
  };

  Replays(const Context& context, const SandboxViews& views);

  // The annotation's value. Both are digests.
  static std::string stamp(std::string_view key, std::string_view request);

  // Null if the key is new.
  const Record* find(std::string_view key);
  // Marks the key as in progress for as long as the result lives. A sandbox that is removed in that
  // time was never delivered, and leaves no record.
  Subscription begin(const std::string& key, std::string request);

 private:
  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);
  void forget_old();

  Context context_;
  const SandboxViews& views_;
  std::map<std::string, Record, std::less<>> records_;
  std::deque<std::pair<Time, std::string>> ended_;
  Subscription listening_;
};

}  // namespace sandbar::manager

#pragma once

#include <map>
#include <random>
#include <set>
#include <string>

#include "controllers/context.h"

namespace sandbar::kruise {

// Chooses the pool member for a claim, so that replicas choose different ones without a word to
// each other. Ready members stand on a ring by the hash of their names. Each claim is signed with
// its replica's name, so the watch shows who else is claiming, and each takes from its own arc of
// the ring until that is empty.
class Picker {
 public:
  static constexpr size_t kMostPeers = 32;
  static constexpr Duration kPeerMemory = 10min;

  explicit Picker(const Context& context);

  // For kClaimerAnnotation.
  [[nodiscard]] const std::string& name() const { return name_; }

  // Takes a member off the ring, one with `revision` if there is any. Null if there is none. The
  // next change to that member puts it back if it is still free. Replicas that give the same
  // `token` are as likely as can be to choose the same member.
  ObjectPtr take(const Object& set, std::string_view revision, std::string_view token);
  void put_back(const Key& member);
  // Ends when a member of any pool may have become free.
  Signal::Wait restocked() { return restocked_.wait(); }

 private:
  using Ring = std::set<std::pair<uint32_t, std::string>>;

  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);
  void note_peer(const Object& sandbox);
  Ring::const_iterator choose(const Ring& ring, std::string_view token);

  Executor& executor_;
  Cache& sandboxes_;
  std::string name_;
  std::mt19937 chance_;
  std::map<std::string, Time, std::less<>> peers_;  // With the time of each one's last claim.
  // By the set's uid, then by revision. A ring is empty only while its last member is taken.
  std::map<std::string, std::map<std::string, Ring, std::less<>>, std::less<>> rings_;
  Signal restocked_;
  Subscription listening_;
};

}  // namespace sandbar::kruise

#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "store/cache.h"

namespace sandbar {

// A cache's objects by something other than their key. Make it before any listener that uses it.
class Index {
 public:
  // An object whose term is empty is left out.
  using TermOf = std::function<std::string(const Object&)>;
  using Objects = std::map<Key, ObjectPtr>;

  Index(Cache& cache, TermOf term_of);

  // Valid until the cache next changes, so not across a co_await.
  [[nodiscard]] const Objects& find(std::string_view term) const;

 private:
  void update(const ObjectPtr& before, const ObjectPtr& after);

  TermOf term_of_;
  std::map<std::string, Objects, std::less<>> by_term_;
  Subscription listening_;
};

}  // namespace sandbar

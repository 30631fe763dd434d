#pragma once

#include <functional>
#include <map>
#include <string>

#include "controllers/throttle.h"
#include "store/cache.h"

namespace sandbar {

// Lets tasks wait for an object of a cache to change.
class ObjectWaits {
 public:
  using Test = std::function<bool(const Object&)>;

  ObjectWaits(Executor& executor, Cache& cache);

  // The first version of `object` for which `test` holds. Fails with kNotFound if it is deleted,
  // and with kTimeout and `attempt` after `limit`.
  Task<Result<ObjectPtr>> until(ObjectPtr object, Test test, Duration limit, std::string attempt);

 private:
  Task<Result<ObjectPtr>> follow(ObjectPtr object, Test test);

  Executor& executor_;
  Cache& cache_;
  std::multimap<Key, Signal*> waiting_;
  Subscription listening_;
};

// Lets one task at a time in for each name. Those tasks may be cancelled after it is destroyed.
class Locks {
 public:
  explicit Locks(Executor& executor) : executor_(executor) {}

  // For as long as the result lives.
  Task<Subscription> hold(std::string name);

 private:
  Executor& executor_;
  using Gates = std::map<std::string, std::weak_ptr<Gate>>;
  std::shared_ptr<Gates> gates_ = std::make_shared<Gates>();
};

}  // namespace sandbar

#pragma once

#include <map>
#include <string>
#include <vector>

#include "controllers/context.h"
#include "store/work_queue.h"

namespace sandbar {

// Removes those of a dialect's checkpoints that none of its objects names.
class CheckpointCollector {
 public:
  // After a name is dropped; and between looks for what a crash or a cancelled save has left.
  static constexpr Duration kDelay = 10s;
  static constexpr Duration kPeriod = 1h;

  struct Source {
    const Kind* kind;
    std::string selector;  // In kubectl's form.
  };

  // Where a name can pass from one kind to another, the giver must come first in `sources`.
  CheckpointCollector(const Context& context, std::string prefix, std::vector<Source> sources);
  void start();

  // At once, if nothing names it but `leaver`.
  Task<Result<>> release(std::string id, ObjectPtr leaver);

 private:
  void count(const ObjectPtr& before, const ObjectPtr& after);
  Task<Result<>> sweep(Key key);
  Task<Result<>> remove_unnamed(std::vector<std::string> ids, ObjectPtr leaver);

  Context context_;
  std::string prefix_;
  std::vector<Source> sources_;
  std::map<std::string, int64_t> names_;  // How many cached objects name each.
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar

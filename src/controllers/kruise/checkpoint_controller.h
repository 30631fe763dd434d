#pragma once

#include <map>
#include <set>
#include <vector>

#include "controllers/checkpoint_collector.h"
#include "controllers/keeper.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// Takes each Checkpoint, gives it its SandboxTemplate, and removes it when its time is up.
class CheckpointController {
 public:
  CheckpointController(const Context& context, Keeper& keeper);
  void start();

 private:
  // What a Checkpoint is of: a Sandbox, with its pod if it has one, or a pod that has no Sandbox.
  struct Source {
    ObjectPtr sandbox;
    ObjectPtr pod;
    PodAddress address;
  };

  Task<Result<>> reconcile(Key key);
  Task<Result<Source>> find_source(ObjectPtr checkpoint);
  // Each keeps `checkpoint` as last written. kConflict is tried again; any other error is final.
  Task<Result<>> take(ObjectPtr& checkpoint);
  // Gives false if the source must first get to where it is going.
  Task<Result<bool>> save(ObjectPtr& checkpoint, Source source);
  Task<Result<>> begin(ObjectPtr& checkpoint, std::string id, Keep kept);
  Task<Result<>> make_template(ObjectPtr checkpoint, ObjectPtr sandbox);
  Task<Result<>> end_source(ObjectPtr checkpoint, Source source);
  Task<Result<>> conclude(ObjectPtr& checkpoint, Result<> outcome);
  // Lets a source run on that was frozen for a Checkpoint which has come to nothing.
  Task<Result<>> spare_source(ObjectPtr checkpoint);
  Task<Result<>> finalize(ObjectPtr checkpoint);

  Context context_;
  Keeper& keeper_;
  Cache& checkpoints_;
  Cache& sandboxes_;
  Cache& templates_;
  CheckpointCollector collector_;
  std::map<Key, std::set<Key>> waiting_;  // Checkpoints, by the Sandbox that they wait for.
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::kruise

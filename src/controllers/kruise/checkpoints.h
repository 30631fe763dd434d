#pragma once

#include <string>
#include <vector>

#include "controllers/context.h"
#include "controllers/kruise/order.h"
#include "controllers/object_waits.h"
#include "objects/kruise_pause.h"

// Asking for a Checkpoint, and making more sandboxes of one.
namespace sandbar::kruise {

struct CheckpointOrder {
  std::string name;  // Empty for any.
  StringMap labels;
  StringMap annotations;
  std::vector<std::string> contents;  // spec.persistentContents. With none, the best there is.
  bool keep_running = true;
  std::string ttl;  // spec.ttlAfterFinished.
  Duration patience = 55s;
};

class CheckpointClient {
 public:
  explicit CheckpointClient(const Context& context);

  Cache& cache() { return checkpoints_; }
  // One that has succeeded. Any other is removed, and the error is why it failed.
  Task<Result<ObjectPtr>> take(ObjectPtr sandbox, CheckpointOrder order);

 private:
  Cache& checkpoints_;
  ObjectWaits waits_;
};

// The variables that the sandbox was given: those of its checkpoint's source, under its own.
Result<StringMap> variables_of(const Object& sandbox, const Vault& vault);
// Takes those of `names` out of the variables that a pod template has from a checkpoint's source.
Result<StringMap> take_saved_variables(const Context& context, Json& metadata,
                                       const std::vector<std::string>& names);
// The spec of a SandboxTemplate whose sandboxes are like this one, and start from `origin`.
Result<Json> clone_spec(const Context& context, const Object& sandbox, const Origin& origin);

// Where a checkpoint can be put into a running pod: a SandboxSet in `ns` whose members are bare,
// and otherwise what `blueprint` asks for. Null if there is none.
ObjectPtr lender_for(const Context& context, std::string_view ns, const Json& blueprint);
// The same order, for a member of such a set, if its source is a checkpoint that has no pool.
std::optional<Order> borrowing_order(const Context& context, const Order& order,
                                     const Json& blueprint);

}  // namespace sandbar::kruise

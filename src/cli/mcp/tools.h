#pragma once

#include "base/async.h"
#include "cli/sandboxes/remote.h"

namespace sandbar::cli {

struct ToolOptions {
  // Each use of a sandbox gives it its `timeout` anew.
  SandboxOrder sandbox;
  bool all_sandboxes = false;
};

// Sandboxes as tools for a model.
class Tools {
 public:
  Tools(ApiClient api, ToolOptions options);

  // As tools/list gives them.
  static const JsonArray& all();
  // Null if there is none.
  static JsonView named(std::string_view name);

  // Of a tool that there is. The result is an object, and a failure is for the model to read.
  // A command is killed once `cancelled` is set.
  Task<Result<Json>> call(std::string name, Json arguments, Slot<bool>& cancelled);

 private:
  Task<Result<Json>> create(JsonView arguments);
  Task<Result<Json>> list();
  Task<Result<RemoteSandbox>> find(std::string id);

  ApiClient api_;
  ToolOptions options_;
};

}  // namespace sandbar::cli

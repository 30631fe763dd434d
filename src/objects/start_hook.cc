#include "objects/start_hook.h"

namespace sandbar {

Result<> put_start_hook_first(Json& container, JsonView hook) {
  Json joined = hook.json();
  if (const JsonView own = JsonView(container)["lifecycle"]["postStart"]; !own.fields().empty()) {
    if (!own["exec"].present() || !hook["exec"].present()) {
      return fail(Code::kInvalid,
                  "container {}: lifecycle.postStart must be an exec, to run after the agent's",
                  quote(JsonView(container)["name"].text()));
    }
    const JsonArray& words = own["exec"]["command"].items();
    JsonArray& command = place_array(joined, {"exec", "command"});
    if (!words.empty()) command.emplace_back("--");
    command.insert(command.end(), words.begin(), words.end());
  }
  place(container, {"lifecycle", "postStart"}) = std::move(joined);
  return {};
}

}  // namespace sandbar

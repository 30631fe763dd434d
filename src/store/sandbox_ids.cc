#include "store/sandbox_ids.h"

#include "objects/kruise.h"
#include "objects/sharing.h"

namespace sandbar {

SandboxIds::SandboxIds(Cache& sandboxes)
    : sandboxes_(sandboxes), by_label_(sandboxes, [](const Object& sandbox) {
        return std::string(sandbox.label(kruise::kIdLabel));
      }) {}

ObjectPtr SandboxIds::find(std::string_view id) const {
  ObjectPtr found;
  if (const size_t dashes = id.find("--"); dashes != std::string_view::npos) {
    found =
        sandboxes_.find({std::string(id.substr(0, dashes)), std::string(id.substr(dashes + 2))});
  } else {
    // A copy of a manifest carries the label too; the id stays with the first to have it.
    for (const auto& [key, sandbox] : by_label_.find(id)) {
      if (!found || sandbox->created() < found->created()) found = sandbox;
    }
  }
  return found && !kruise::is_pooled(*found) && !is_internal(*found) ? found : nullptr;
}

}  // namespace sandbar

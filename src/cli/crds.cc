#include "cli/commands.h"
#include "cli/console.h"
#include "objects/crd.h"
#include "objects/yaml.h"

namespace sandbar::cli {

Command crds_command() {
  return {"crds", "Print every CRD, for `kubectl apply --server-side -f -`", {}, [] {
            std::string text;
            for (const Kind& kind : kinds::all()) {
              if (is_custom(kind)) text += "---\n" + to_yaml(crd_of(kind).json());
            }
            return print(text);
          }};
}

}  // namespace sandbar::cli

#include "objects/admission.h"

namespace sandbar::agentsandbox {

Result<> admit(const Kind& kind, Object& /*object*/, const Object* /*before*/) {
  return not_supported("kind", kind.name);
}

}  // namespace sandbar::agentsandbox

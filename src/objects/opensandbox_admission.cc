#include "objects/admission.h"

namespace sandbar::opensandbox {

Result<> admit(const Kind& kind, Object& /*object*/, const Object* /*before*/) {
  return not_supported("kind", kind.name);
}

}  // namespace sandbar::opensandbox

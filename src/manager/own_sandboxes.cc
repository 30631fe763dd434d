#include "manager/own_sandboxes.h"

#include "objects/kruise.h"
#include "objects/sharing.h"

namespace sandbar::manager {

Error no_such_sandbox(std::string_view id) {
  return fail(Code::kNotFound, "sandbox {} was not found", quote(id));
}

bool is_askers(const Object& sandbox, const Request& request) {
  const Principal& asker = request.principal;
  if (!asker.may_use(sandbox) || is_internal(sandbox)) return false;
  return asker.admin || request.manner == Manner::kE2b ||
         sandbox.annotation(kruise::kOwnerAnnotation) == asker.key_id;
}

Task<Result<ObjectPtr>> find_own(kruise::Directory& directory, const Request& request) {
  const std::string& id = request.arguments.at(0);
  CO_TRY_ASSIGN(ObjectPtr sandbox, co_await directory.current(id));
  if (!sandbox || !is_askers(*sandbox, request)) co_return no_such_sandbox(id);
  co_return sandbox;
}

}  // namespace sandbar::manager

#include "objects/egress.h"

#include "objects/kruise.h"

namespace sandbar::kruise {

bool has_egress_rules(const Object& sandbox) {
  return !sandbox.annotation(kEgressAnnotation).empty() || sandbox.label(kInternetLabel) == "false";
}

Json egress_rules_of(const Object& sandbox) {
  const std::string_view text = sandbox.annotation(kEgressAnnotation);
  const Result<Json> written = parse_json(text.empty() ? "{}" : text);
  const bool readable = written && written->is_object();
  JsonObject rules = readable ? written->get_object() : JsonObject();
  if (!readable || sandbox.label(kInternetLabel) == "false") rules["allow_internet_access"] = false;
  return rules;
}

std::string egress_revision_of(const Object& sandbox) {
  return has_egress_rules(sandbox) ? revision_of(egress_rules_of(sandbox)) : "";
}

Key egress_policy_key(const Object& sandbox) {
  return {std::string(sandbox.ns()), fmt::format("sandbar-egress-{}", sandbox.uid())};
}

}  // namespace sandbar::kruise

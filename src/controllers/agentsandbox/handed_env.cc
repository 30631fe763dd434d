#include "controllers/agentsandbox/handed_env.h"

#include "controllers/agent.h"
#include "controllers/agentsandbox/children.h"
#include "objects/agentsandbox.h"
#include "objects/named_entries.h"
#include "objects/patch.h"

namespace sandbar::agentsandbox {
namespace {

JsonObject variables_lacking(const Object& sandbox, JsonView running) {
  JsonObject lacking;
  const auto names = parse_json(sandbox.annotation(kHandedEnvAnnotation));
  if (!names) return lacking;
  const JsonView wanted =
      find_named(sandbox.spec()["podTemplate"]["spec"]["containers"], running["name"].text());
  const NamedEntries wanted_env(wanted["env"]);
  const NamedEntries running_env(running["env"]);
  for (const JsonView name : JsonView(*names).items()) {
    const JsonView variable = wanted_env[name.text()];
    const JsonView present = running_env[name.text()];
    const bool has_it = present.present() && !present["valueFrom"].present() &&
                        present["value"].text() == variable["value"].text();
    if (variable.present() && !has_it) lacking[name.text()] = variable["value"].text();
  }
  return lacking;
}

}  // namespace

HandedEnv::HandedEnv(const Context& context)
    : context_(context), pods_(children_of_kind(context.caches, kinds::pod())) {
  listening_ = pods_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (!after) told_.erase(std::string(before->uid()));
  });
}

bool HandedEnv::can_reach(const Object& sandbox, std::string_view container) const {
  const ObjectPtr pod = pods_.find(pod_key_of(sandbox));
  return pod && pod->controlled_by(sandbox) && agent_container_in(*pod)["name"].text() == container;
}

Task<Result<>> HandedEnv::ensure(ObjectPtr sandbox) {
  if (sandbox->annotation(kHandedEnvAnnotation).empty()) co_return Result<>();
  const ObjectPtr pod = pods_.find(pod_key_of(*sandbox));
  if (!pod || pod->deleting() || !pod->controlled_by(*sandbox)) co_return Result<>();
  const JsonView container = agent_container_in(*pod);
  const JsonView run = find_named(pod->status()["containerStatuses"], container["name"].text());
  const int64_t restarts = run["restartCount"].integer();
  const auto told = told_.find(pod->uid());
  if (!run["state"]["running"].present() || (told != told_.end() && told->second == restarts)) {
    co_return Result<>();
  }
  JsonObject variables = variables_lacking(*sandbox, container);
  if (variables.empty()) co_return Result<>();

  Json body;
  place(body, {"envVars"}) = std::move(variables);
  // An initialised agent with no token would serve its E2B routes to anyone. Nobody gets this one.
  place(body, {"accessToken"}) = context_.vault.derive("unissued token", sandbox->uid());
  const PodAddress address = address_of_pod(*pod, *sandbox, context_.vault);
  CO_TRY(co_await init_agent(context_, address, std::move(body)));
  if (const ObjectPtr now = pods_.find(pod->key()); now && now->uid() == pod->uid()) {
    told_[std::string(pod->uid())] = restarts;
  }
  co_return Result<>();
}

}  // namespace sandbar::agentsandbox

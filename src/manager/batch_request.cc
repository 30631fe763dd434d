#include "manager/batch_request.h"

#include <algorithm>

#include "base/template_protocol.h"
#include "controllers/kruise/blueprint.h"
#include "manager/image_choice.h"
#include "objects/opensandbox.h"
#include "objects/pause.h"
#include "objects/pod.h"
#include "objects/schema.h"
#include "objects/yaml.h"

namespace sandbar::manager {
namespace {

constexpr std::string_view kBatchRequestShape = R"(
  name!: string
  template: string
  pool: string
  count: integer
  partial: boolean
  expireSeconds: {$: {type: integer, minimum: 1, default: 86400}}
  tasks:
    - command!: [string]
      env: {$: {type: object, additionalProperties: {type: string}}}
      workingDir: string
      timeoutSeconds: {$: {type: integer, minimum: 0}}
      image: string)";

Json task_patch_of(JsonView task) {
  Json process = JsonObject{{"command", task["command"].json()}};
  for (const auto& [name, value] : task["env"].fields()) {
    place_array(process, {"env"}).emplace_back(JsonObject{{"name", name}, {"value", value}});
  }
  for (const char* field : {"workingDir", "timeoutSeconds"}) {
    if (task[field].present()) place(process, {field}) = task[field].json();
  }
  Json patch;
  place(patch, {"spec", "process"}) = std::move(process);
  return patch;
}

bool names_an_image(JsonView task) { return !task["image"].text().empty(); }

Object bare_batch(const BatchRequest& request, std::string_view ns, Time now) {
  const Kind& kind = opensandbox::batch_kind();
  Json json = JsonObject{{"apiVersion", kind.api_version()}, {"kind", kind.name}};
  place(json, {"metadata"}) = JsonObject{{"name", request.name}, {"namespace", ns}};
  place(json, {"spec"}) = JsonObject{{"replicas", static_cast<int64_t>(request.count)},
                                     {"expireTime", format_time(now + request.lifetime)}};
  if (!request.tasks.empty()) place(json, {"spec", "taskTemplate", "spec"}) = JsonObject();
  for (const JsonView task : request.tasks) {
    place_array(json, {"spec", "shardTaskPatches"}).push_back(task_patch_of(task));
  }
  return Object(std::move(json));
}

// A kubelet would expand $(NAME).
std::string as_literal_variable(std::string_view value) {
  std::string literal;
  for (const char letter : value) literal.append(letter == '$' ? 2 : 1, letter);
  return literal;
}

// No controller tells a batch's agents what a built template gives, so their container has it.
Result<> give_built_defaults(Json& pod, std::string_view main) {
  TRY_ASSIGN(
      const Json parsed,
      parse_json(
          JsonView(pod)["metadata"]["annotations"][template_protocol::kAnnotation].text("{}")));
  const JsonView defaults(parsed);
  if (defaults["start"].present()) {
    return fail(Code::kInvalid, "the template has a start command, which a batch does not run");
  }
  for (Json& container : place_array(pod, {"spec", "containers"})) {
    if (JsonView(container)["name"].text() != main) continue;
    for (const auto& [name, value] : defaults["envVars"].string_map()) {
      place_array(container, {"env"})
          .emplace_back(JsonObject{{"name", name}, {"value", as_literal_variable(value)}});
    }
    if (const std::string_view folder = defaults["workdir"].text(); folder.starts_with('/')) {
      place(container, {"workingDir"}) = folder;
    }
  }
  return {};
}

}  // namespace

Result<BatchRequest> BatchRequest::read(Json body) {
  static const Json kSchema = expand_schema(parse_yaml(kBatchRequestShape).value().at(0));
  TRY(conform(body, kSchema));
  const JsonView given(body);
  BatchRequest request{
      .name = given["name"].string(),
      .template_id = given["template"].string(),
      .pool = given["pool"].string(),
      .tasks = given["tasks"].items(),
      .partial = given["partial"].flag(),
      .lifetime = 1s * std::min<int64_t>(given["expireSeconds"].integer(), INT32_MAX)};
  if (request.template_id.empty() == request.pool.empty()) {
    return fail(Code::kInvalid, "give either a template or a pool");
  }
  request.count = given["count"].integer(std::ssize(request.tasks));
  if (request.count < 1 || request.count > kMostMembers) {
    return fail(Code::kInvalid, "give a count, or tasks, from 1 to {}", kMostMembers);
  }
  if (!request.tasks.empty() && request.count != request.tasks.size()) {
    return fail(Code::kInvalid, "count is not the number of tasks");
  }
  return request;
}

Result<Object> batch_from_pool(BatchRequest request, const Object& pool, Time now) {
  if (std::ranges::any_of(request.tasks, names_an_image)) {
    return fail(Code::kInvalid,
                "a pool's pods are running already, so a task cannot choose its "
                "image: use a template");
  }
  if (!request.tasks.empty() && !opensandbox::runs_tasks(pool.spec()["template"])) {
    return fail(Code::kInvalid,
                "the pods of pool {} run no tasks: add a task-executor container to its template, "
                "or the annotation {}",
                quote(pool.name()), pod::kAgentAnnotation);
  }
  const auto most = static_cast<size_t>(pool.spec()["capacitySpec"]["poolMax"].integer());
  if (request.count > most) {
    if (!request.partial || most == 0) {
      return fail(Code::kInvalid, "pool {} holds at most {} pods", quote(pool.name()), most);
    }
    request.count = most;
    request.tasks.resize(std::min(request.tasks.size(), most));
  }
  Object batch = bare_batch(request, pool.ns(), now);
  place(batch.json(), {"spec", "poolRef"}) = pool.name();
  return batch;
}

Result<Object> batch_from_template(const BatchRequest& request, std::string_view ns,
                                   JsonView blueprint, const Principal& asker, bool embedded,
                                   Time now) {
  const auto is_foreign = [](JsonView runtime) {
    return runtime["name"].text() != "agent-runtime";
  };
  if (!blueprint["volumeClaimTemplates"].items().empty() ||
      std::ranges::any_of(blueprint["runtimes"].items(), is_foreign)) {
    return fail(Code::kInvalid,
                "template {} has volumeClaimTemplates or runtimes, which a batch cannot give",
                quote(request.template_id));
  }
  Object batch = bare_batch(request, ns, now);
  Json& pod = place(batch.json(), {"spec", "template"});
  pod = blueprint["template"].json();
  std::string_view main = kruise::agent_container_of(blueprint);
  if (main.empty()) {
    main = blueprint["template"]["spec"]["containers"].at(0)["name"].text();
  } else {
    place(pod, {"metadata", "annotations", pod::kAgentAnnotation}) = main;
  }
  TRY(give_built_defaults(pod, main));
  if (std::ranges::none_of(request.tasks, names_an_image)) return batch;
  if (!Origin::in(JsonView(pod)["metadata"]).checkpoint.empty()) {
    return fail(Code::kInvalid,
                "template {} is a build or a snapshot, so a task cannot choose its image",
                quote(request.template_id));
  }
  for (const JsonView task : request.tasks) {
    Json& patch = place_array(batch.json(), {"spec", "shardPatches"}).emplace_back(JsonObject());
    if (!names_an_image(task)) continue;
    place_array(patch, {"spec", "containers"}).emplace_back(JsonObject{{"name", main}});
    TRY(name_image(patch, task["image"].text(), asker, embedded));
  }
  return batch;
}

}  // namespace sandbar::manager

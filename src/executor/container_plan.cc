#include "executor/container_plan.h"

#include <algorithm>
#include <optional>

namespace sandbar::executor {
namespace {

// Of the CRI's NamespaceMode.
constexpr int64_t kOwnNamespace = 1;
constexpr int64_t kNodesNamespace = 2;

std::string_view name_of(JsonView container) { return container["metadata"]["name"].text(); }

// /var/run is a link to /run.
Path plain_path(const Path& path) {
  const std::string normal = (path / "").lexically_normal();
  return normal.starts_with("/var/run/") ? normal.substr(4) : normal;
}

bool lies_in(const Path& inner, const Path& outer) {
  return plain_path(inner).native().starts_with(plain_path(outer).native());
}

// Nothing unless a volume holds it.
std::optional<Path> on_node(JsonView container, const Path& path) {
  std::optional<Path> found;
  size_t deepest = 0;
  for (const JsonView mount : container["mounts"].items()) {
    const std::string target = plain_path(mount["container_path"].text());
    if (!lies_in(path, target) || target.size() < deepest) continue;
    deepest = target.size();
    found = plain_path(Path(mount["host_path"].text()) /
                       plain_path(path).native().substr(target.size()));
  }
  return found;
}

struct Roles {
  JsonView executor;
  JsonView main;
};

Result<Roles> find_roles(const PodFacts& pod, const OwnPaths& own, std::string_view main_name) {
  Roles roles;
  for (const Json& container : pod.containers) {
    if (!on_node(container, own.socket)) continue;
    if (roles.executor.present()) {
      return fail(Code::kForbidden, "containers {} and {} both see the CRI socket",
                  quote(name_of(roles.executor)), quote(name_of(container)));
    }
    roles.executor = container;
  }
  if (!roles.executor.present()) {
    return fail(Code::kForbidden, "no container of the pod that POD_UID names mounts {}",
                quote(own.socket.native()));
  }
  for (const Json& container : pod.containers) {
    if (&container == &roles.executor.json()) continue;
    if (pod.containers.size() == 2 || name_of(container) == main_name) roles.main = container;
  }
  if (roles.main.present()) return roles;
  return fail(Code::kNotFound, "the pod has no container {} whose rights a task could take",
              quote(main_name));
}

// The runtime writes a task's log as the node's root, so who can put a link in the data folder is
// as dangerous as who has the socket.
Result<> check_secrecy(const PodFacts& pod, JsonView executor, const Path& socket,
                       const Path& data) {
  const JsonView spaces = executor["linux"]["security_context"]["namespace_options"];
  if (spaces["pid"].integer() != kOwnNamespace) {
    return fail(Code::kForbidden,
                "with shareProcessNamespace or hostPID, a workload could reach the CRI socket");
  }
  if (spaces["userns_options"].present() &&
      spaces["userns_options"]["mode"].integer() != kNodesNamespace) {
    return fail(Code::kForbidden, "container tasks cannot run in a pod with hostUsers: false");
  }
  for (const Json& container : pod.containers) {
    if (&container == &executor.json()) continue;
    for (const JsonView mount : JsonView(container)["mounts"].items()) {
      const Path source = mount["host_path"].text();
      if (source.empty()) continue;
      if (lies_in(socket, source) || lies_in(data, source) || lies_in(source, data)) {
        return fail(Code::kForbidden,
                    "container {} sees the CRI socket or the executor's data folder, at {}",
                    quote(name_of(container)), quote(mount["container_path"].text()));
      }
    }
  }
  return {};
}

Error beyond_main(std::string_view field) {
  return fail(Code::kForbidden, "securityContext.{} asks for more than the main container has",
              field);
}

Result<> narrow_user(Json& confinement, JsonView asked) {
  const Json given = confinement;
  const JsonView main(given);
  const bool root =
      main["run_as_user"]["value"].integer() == 0 &&
      (main["run_as_username"].text().empty() || main["run_as_username"].text() == "root");
  if (root) {  // So that the task's image chooses, as it would for a pod.
    erase(confinement, {"run_as_user"});
    erase(confinement, {"run_as_username"});
  }
  for (const auto& [field, own] :
       {std::pair{"runAsUser", "run_as_user"}, std::pair{"runAsGroup", "run_as_group"}}) {
    if (!asked[field].present()) continue;
    const int64_t id = asked[field].integer();
    if (!root && (!main[own].present() || main[own]["value"].integer() != id)) {
      return beyond_main(field);
    }
    place(confinement, {own, "value"}) = id;
  }
  // The runtime takes no group without a user.
  if (root && JsonView(confinement)["run_as_group"].present()) {
    place(confinement, {"run_as_user", "value"}) = asked["runAsUser"].integer();
  }
  return {};
}

Result<Json> confinement_of(JsonView main, JsonView asked) {
  const JsonView given = main["linux"]["security_context"];
  Json confinement = given.json();
  erase(confinement, {"privileged"});
  TRY(narrow_user(confinement, asked));
  const auto added = given["capabilities"]["add_capabilities"].strings();
  for (const JsonView name : asked["capabilities"]["add"].items()) {
    if (std::ranges::count(added, name.text()) == 0) return beyond_main("capabilities.add");
  }
  const auto dropped = asked["capabilities"]["drop"].strings();
  for (const std::string& name : dropped) {
    place_array(confinement, {"capabilities", "drop_capabilities"}).emplace_back(name);
  }
  // What is added wins over ALL, so the main container's additions must go.
  if (std::ranges::count(dropped, "ALL") > 0) {
    place(confinement, {"capabilities", "add_capabilities"}) = asked["capabilities"]["add"].items();
  }
  if (asked["allowPrivilegeEscalation"].flag() && given["no_new_privs"].flag()) {
    return beyond_main("allowPrivilegeEscalation");
  }
  if (!asked["allowPrivilegeEscalation"].flag(true)) place(confinement, {"no_new_privs"}) = true;
  if (!asked["readOnlyRootFilesystem"].flag(true) && given["readonly_rootfs"].flag()) {
    return beyond_main("readOnlyRootFilesystem");
  }
  if (asked["readOnlyRootFilesystem"].flag()) place(confinement, {"readonly_rootfs"}) = true;
  return confinement;
}

Result<> check_security_context(JsonView asked) {
  TRY(tasks::only_fields(asked, "a task's securityContext",
                         "runAsUser runAsGroup capabilities readOnlyRootFilesystem "
                         "allowPrivilegeEscalation privileged"));
  TRY(tasks::only_fields(asked["capabilities"], "capabilities", "add drop"));
  for (const auto& [name, value] : asked.fields()) {
    const bool fits = name.starts_with("runAs") ? JsonView(value).integer(-1) >= 0
                                                : value.is_bool() || name == "capabilities";
    if (!fits && !value.is_null()) {
      return fail(Code::kInvalid, "securityContext.{} cannot be {}", std::string_view(name),
                  quote(to_json(value)));
    }
  }
  for (const auto& [name, list] : asked["capabilities"].fields()) {
    if (!list.is_null() && !list.is_array()) {
      return fail(Code::kInvalid, "capabilities.{} must be a list", std::string_view(name));
    }
  }
  if (asked["privileged"].flag()) return fail(Code::kInvalid, "a task cannot be privileged");
  return {};
}

}  // namespace

JsonView container_in(const tasks::Spec& spec) {
  return spec.pod_template()["spec"]["containers"].at(0);
}

std::string container_name_of(const tasks::Record& task) { return "task-" + task.id; }

Result<> check_container_task(const tasks::Spec& spec) {
  if (spec.process().present()) {
    return fail(Code::kInvalid,
                "an executor with --cri-socket runs container tasks only: a process would see the "
                "socket");
  }
  const JsonView pod = spec.pod_template()["spec"];
  TRY(tasks::only_fields(spec.pod_template(), "podTemplateSpec", "metadata spec"));
  TRY(tasks::only_fields(pod, "podTemplateSpec.spec", "containers restartPolicy"));
  if (pod["restartPolicy"].text("Never") != "Never") {
    return fail(Code::kInvalid, "a task runs once, so its restartPolicy can only be Never");
  }
  if (pod["containers"].items().size() != 1) {
    return fail(Code::kInvalid, "podTemplateSpec.spec.containers must hold one container");
  }
  const JsonView container = container_in(spec);
  TRY(tasks::only_fields(container, "a task's container",
                         "name image imagePullPolicy command args env workingDir securityContext"));
  if (container["image"].text().empty()) {
    return fail(Code::kInvalid, "a task's container needs an image");
  }
  const std::string_view policy = container["imagePullPolicy"].text("Never");
  if (policy != "Never" && policy != "Always" && policy != "IfNotPresent") {
    return fail(Code::kInvalid, "imagePullPolicy cannot be {}", quote(policy));
  }
  TRY(tasks::check_program(container, "container"));
  return check_security_context(container["securityContext"]);
}

Result<Json> plan_creation(const tasks::Record& task, const PodFacts& pod, const OwnPaths& own,
                           std::string_view main_container) {
  TRY_ASSIGN(const Roles roles, find_roles(pod, own, main_container));
  const auto data = on_node(roles.executor, own.data);
  if (!data) {
    return fail(Code::kForbidden, "container tasks need a volume of the executor's own at {}",
                quote(own.data.native()));
  }
  TRY(check_secrecy(pod, roles.executor, on_node(roles.executor, own.socket).value_or(""), *data));

  const JsonView asked = container_in(task.spec);
  const JsonView pod_name = JsonView(pod.sandbox)["metadata"];
  Json config = JsonObject{{"command", asked["command"].items()},
                           {"args", asked["args"].items()},
                           {"working_dir", asked["workingDir"].text()},
                           {"log_path", kContainerLogFile}};
  place(config, {"metadata", "name"}) = container_name_of(task);
  place(config, {"image", "image"}) = asked["image"].text();
  // By these the kubelet leaves it alone while the pod lives, and removes it with the pod.
  place(config, {"labels"}) =
      JsonObject{{kPodUidLabel, pod_name["uid"].text()},
                 {"io.kubernetes.pod.name", pod_name["name"].text()},
                 {"io.kubernetes.pod.namespace", pod_name["namespace"].text()},
                 {"io.kubernetes.container.name", container_name_of(task)},
                 {kTaskIdLabel, task.id}};
  for (const auto& [name, value] : tasks::variables_of(asked)) {
    place_array(config, {"envs"}).emplace_back(JsonObject{{"key", name}, {"value", value}});
  }
  for (const JsonView mount : roles.main["mounts"].items()) {
    const bool is_mains_own = mount["container_path"].text() == "/dev/termination-log";
    if (is_mains_own || mount["host_path"].text().empty()) continue;
    place_array(config, {"mounts"}).push_back(mount.json());
  }
  place(config, {"linux", "resources"}) = roles.main["linux"]["resources"].json();
  TRY_ASSIGN(Json confinement, confinement_of(roles.main, asked["securityContext"]));
  place(config, {"linux", "security_context"}) = std::move(confinement);

  Json creation = JsonObject{
      {"sandbox", pod.sandbox_id}, {"config", std::move(config)}, {"sandbox_config", pod.sandbox}};
  place(creation, {"sandbox_config", "log_directory"}) = (*data / task.spec.name).native();
  return creation;
}

}  // namespace sandbar::executor

#include <algorithm>

#include "cli/console.h"
#include "cli/doctor.h"
#include "objects/crd.h"
#include "store/kube/kube_store.h"

namespace sandbar::cli {
namespace {

constexpr int kOldestKubernetesMinor = 28;
constexpr std::string_view kOwnLabel = "labelSelector=app.kubernetes.io%2Fpart-of%3Dsandbar";
constexpr std::string_view kUpgradeChart = "run `helm upgrade` on the chart sandbar-controller";

struct Right {
  std::string group;
  std::string resource;  // With its subresource, if any.
  std::string verbs;
};

// What no controller can do without, in every namespace.
std::vector<Right> rights_needed(const Dialects& dialects) {
  std::vector<Right> rights{{"", "pods", "get list watch create update patch delete"},
                            {"", "events", "create patch"}};
  for (const Kind& kind : kinds::all()) {
    if (!is_custom(kind) || !dialects.serves(kind)) continue;
    rights.push_back({kind.group, kind.plural, "get list watch"});
    if (kind.has_status && !kind.name.ends_with("Template")) {
      rights.push_back({kind.group, kind.plural + "/status", "update"});
    }
  }
  return rights;
}

// The first that the installed schema lacks, and so would drop from objects. Empty if none.
std::string missing_field(JsonView ours, JsonView installed, const std::string& path) {
  if (installed["x-kubernetes-preserve-unknown-fields"].flag()) return {};
  for (const auto& [name, schema] : ours["properties"].fields()) {
    std::string inner = fmt::format("{}.{}", path, std::string_view(name));
    if (!installed["properties"][name].present()) return inner;
    inner = missing_field(schema, installed["properties"][name], inner);
    if (!inner.empty()) return inner;
  }
  return ours["items"].present() ? missing_field(ours["items"], installed["items"], path) : "";
}

JsonView schema_in(JsonView crd, std::string_view version) {
  for (const JsonView one : crd["spec"]["versions"].items()) {
    if (one["name"].text() == version && one["served"].flag()) {
      return one["schema"]["openAPIV3Schema"];
    }
  }
  return {};
}

// Empty if it has none.
std::string fault_of_crd(const Kind& kind, JsonView crd) {
  if (!condition_holds(crd["status"], "Established")) return "is not established";
  const JsonView installed = schema_in(crd, kind.version);
  if (!installed.present()) return "does not serve " + kind.version;
  const Object ours = crd_of(kind);
  const std::string field = missing_field(schema_in(ours.json(), kind.version), installed, "");
  return field.empty() ? "" : "lacks the field " + field;
}

std::string first_few(std::vector<std::string> items) {
  constexpr size_t kMostNamed = 4;
  const size_t more = items.size() - std::min(items.size(), kMostNamed);
  items.resize(items.size() - more);
  return join(items, "; ") + (more == 0 ? "" : fmt::format("; and {} more", more));
}

class ClusterExam {
 public:
  ClusterExam(kube::Client& client, Dialects dialects, Findings& findings)
      : client_(client), dialects_(dialects), findings_(findings) {}

  // Fails only if the server does not answer.
  Task<Result<>> run(std::string url) {
    CO_TRY_ASSIGN(const Json version, co_await get("/version"));
    check_version(url, version);
    note("roles", co_await check_roles());
    note("crds", co_await check_crds());
    note("rbac", co_await check_rights());
    note("webhooks", co_await check_webhooks());
    co_return Result<>();
  }

 private:
  Task<Result<Json>> call(std::string method, std::string target, std::string body) {
    kube::Request request;
    request.method = std::move(method);
    request.target = std::move(target);
    request.body = std::move(body);
    kube::Reply reply = co_await client_.send(std::move(request));
    co_return std::move(reply.body);
  }
  Task<Result<Json>> get(std::string target) { return call("GET", std::move(target), {}); }

  void note(std::string check, Result<Finding> finding) {
    if (!finding) {
      finding = Finding::warning({}, "could not be checked: " + finding.error().message,
                                 "run this again with an administrator's kubeconfig");
    }
    finding->check = std::move(check);
    findings_.push_back(std::move(*finding));
  }

  void check_version(const std::string& url, JsonView version) {
    const std::string_view release = version["gitVersion"].text();
    const auto minor = parse_number<int>(cut(cut(release, '.').second, '.').first);
    std::string found = fmt::format("Kubernetes {} at {}", release, url);
    note("api server", minor.value_or(0) >= kOldestKubernetesMinor
                           ? Finding::ok({}, std::move(found))
                           : Finding::failure({}, std::move(found),
                                              fmt::format("upgrade it to 1.{} or later",
                                                          kOldestKubernetesMinor)));
  }

  void learn_from_controller(const Object& deployment) {
    const JsonView pod = deployment.spec()["template"]["spec"];
    account_ = Key{std::string(deployment.ns()), pod["serviceAccountName"].string()};
    for (const JsonView argument : pod["containers"].at(0)["args"].items()) {
      const auto [name, value] = cut(argument.text(), '=');
      if (name == "--dialects") std::ignore = dialects_flag(dialects_).set(value);
    }
  }

  Task<Result<Finding>> check_roles() {
    const std::string target = fmt::format("/apis/apps/v1/deployments?{}", kOwnLabel);
    CO_TRY_ASSIGN(const Json list, co_await get(target));
    std::vector<std::string> counts;
    std::string remedy;
    for (const Json& item : JsonView(list)["items"].items()) {
      const Object deployment(item);
      if (deployment.label("app.kubernetes.io/component") == "controller") {
        learn_from_controller(deployment);
      }
      const int64_t ready = deployment.status()["readyReplicas"].integer();
      counts.push_back(fmt::format("{} has {} of {} ready", deployment.key().to_string(), ready,
                                   deployment.spec()["replicas"].integer()));
      if (ready > 0) continue;
      remedy =
          fmt::format("see why with `kubectl -n {} describe deployment {}`, and its pods' logs",
                      deployment.ns(), deployment.name());
    }
    if (!remedy.empty()) co_return Finding::failure({}, join(counts, "; "), remedy);
    if (!account_.name.empty()) co_return Finding::ok({}, join(counts, "; "));
    co_return Finding::warning({}, "no controller is installed",
                               "install the charts, or run `sandbar serve --kubeconfig` beside it");
  }

  Task<Result<Finding>> check_crds() {
    std::vector<std::string> faults;
    size_t count = 0;
    for (const Kind& kind : kinds::all()) {
      if (!is_custom(kind) || !dialects_.serves(kind)) continue;
      ++count;
      const Key key{"", kind.resource()};
      const Result<Json> crd = co_await get(kube::path_of(crd_kind(), key));
      if (!crd && !crd.failed_with(Code::kNotFound)) co_return crd.error();
      const std::string fault = crd ? fault_of_crd(kind, *crd) : "is missing";
      if (!fault.empty()) faults.push_back(fmt::format("{} {}", kind.resource(), fault));
    }
    if (faults.empty()) co_return Finding::ok({}, fmt::format("all {} are up to date", count));
    co_return Finding::failure(
        {}, first_few(faults),
        std::string(account_.name.empty() ? "run `sandbar crds | kubectl apply --server-side -f -`"
                                          : kUpgradeChart));
  }

  Task<Result<bool>> may(Right right, std::string verb) {
    const auto [resource, subresource] = cut(right.resource, '/');
    Json review;
    place(review, {"spec", "resourceAttributes"}) = JsonObject{{"group", right.group},
                                                               {"resource", resource},
                                                               {"subresource", subresource},
                                                               {"verb", verb}};
    std::string target = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    if (!account_.name.empty()) {
      target = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
      place(review, {"spec", "user"}) =
          fmt::format("system:serviceaccount:{}:{}", account_.ns, account_.name);
      place(review, {"spec", "groups"}) =
          json_of(std::vector<std::string>{"system:authenticated", "system:serviceaccounts",
                                           "system:serviceaccounts:" + account_.ns});
    }
    CO_TRY_ASSIGN(const Json answer, co_await call("POST", target, to_json(review)));
    co_return JsonView(answer)["status"]["allowed"].flag();
  }

  Task<Result<Finding>> check_rights() {
    std::vector<std::string> lacked;
    for (const Right& right : rights_needed(dialects_)) {
      std::vector<std::string> verbs;
      for (const std::string_view verb : split(right.verbs, ' ')) {
        CO_TRY_ASSIGN(const bool allowed, co_await may(right, std::string(verb)));
        if (!allowed) verbs.emplace_back(verb);
      }
      if (verbs.empty()) continue;
      lacked.push_back(fmt::format("{} {}{}{}", join(verbs, ", "), right.resource,
                                   right.group.empty() ? "" : " of ", right.group));
    }
    const bool own = account_.name.empty();
    const std::string who =
        own ? "this kubeconfig's user" : "the service account " + account_.to_string();
    if (lacked.empty()) co_return Finding::ok({}, who + " may manage pods and Sandbar's kinds");
    co_return Finding::failure(
        {}, fmt::format("{} may not {}", who, first_few(lacked)),
        own ? "bind it to a ClusterRole like that of the chart sandbar-controller"
            : fmt::format("{}, with rbac.create=true", kUpgradeChart));
  }

  // Only the API server can tell whether it reaches them, so it is given an object to try.
  Task<Result<Finding>> check_webhooks() {
    if (!dialects_.kruise) co_return Finding::ok({}, "only the kruise kinds have any");
    size_t count = 0;
    for (const char* type : {"mutating", "validating"}) {
      const std::string target = fmt::format(
          "/apis/admissionregistration.k8s.io/v1/{}webhookconfigurations?{}", type, kOwnLabel);
      CO_TRY_ASSIGN(const Json list, co_await get(target));
      for (const JsonView one : JsonView(list)["items"].items()) {
        count += one["webhooks"].items().size();
      }
    }
    if (count == 0) {
      co_return Finding::warning({},
                                 "there are none, so a faulty manifest is taken, and fails later",
                                 "install the chart sandbar-controller");
    }
    Object set = kinds::sandbox_set().make({"default", "sandbar-doctor"});
    place(set.json(), {"spec", "replicas"}) = 0;
    place(set.json(), {"spec", "templateRef", "name"}) = "base";
    const std::string target = kube::path_of(kinds::sandbox_set(), {"default", ""}) + "?dryRun=All";
    const Result<Json> tried = co_await call("POST", target, to_json(set.json()));
    if (tried) co_return Finding::ok({}, fmt::format("{} are set up, and a dry run passed", count));
    if (tried.error().message.find("failed calling webhook") == std::string::npos) {
      co_return tried.error();
    }
    co_return Finding::failure({}, tried.error().message,
                               "see that the controller is ready, since it serves them and writes "
                               "their caBundle, and that the API server may reach its pods");
  }

  kube::Client& client_;
  Dialects dialects_;
  Findings& findings_;
  Key account_;  // The installed controller's.
};

Result<> examine_through(const Path& kubeconfig, const Dialects& dialects, Findings& findings) {
  TRY_ASSIGN(kube::Config config, kube::load_own_config(kubeconfig));
  const std::string url = config.server.url();
  net::Loop loop;
  TRY_ASSIGN(const auto client,
             kube::Client::make(loop, std::move(config),
                                {.user_agent = fmt::format("sandbar-doctor/{}", kVersion)}));
  ClusterExam exam(*client, dialects, findings);
  return run_to_end(loop, exam.run(url));
}

}  // namespace

Findings examine_cluster(const Path& kubeconfig, const Dialects& dialects) {
  Findings findings;
  if (const Result<> reached = examine_through(kubeconfig, dialects, findings); !reached) {
    findings.push_back(Finding::failure(
        "api server", reached.error().message,
        fmt::format("see that `kubectl --kubeconfig {} version` works", kubeconfig.native())));
  }
  return findings;
}

}  // namespace sandbar::cli

#include "cli/base_template.h"

#include "base/log.h"
#include "objects/kruise.h"
#include "objects/patch.h"
#include "objects/yaml.h"

namespace sandbar::cli {
namespace {

// A container that restarts gets a fresh root. For an agent's workspace it is more honest to end.
constexpr std::string_view kBaseManifests = R"(
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxTemplate
metadata: {name: base, namespace: default, labels: {sandbar.dev/public: "true"}}
spec:
  runtimes: [{name: agent-runtime}]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers:
        - name: sandbox
          image: sandbar/base
          resources:
            limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 10Gi}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: base, namespace: default, labels: {sandbar.dev/public: "true"}}
spec:
  replicas: 4
  templateRef: {name: base}
)";

constexpr std::string_view kInterpreterManifests = R"(
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxTemplate
metadata: {name: code-interpreter-v1, namespace: default, labels: {sandbar.dev/public: "true"}}
spec:
  runtimes: [{name: agent-runtime}]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers:
        - name: sandbox
          image: sandbar/code-interpreter
          startupProbe:
            httpGet: {path: /health, port: 49999}
            periodSeconds: 1
            failureThreshold: 120
          resources:
            limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 10Gi}
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata: {name: code-interpreter-v1, namespace: default, labels: {sandbar.dev/public: "true"}}
spec:
  replicas: 2
  templateRef: {name: code-interpreter-v1}
)";

Task<Result<>> ensure_manifest(Store& store, Json manifest, std::optional<int> replicas) {
  Object object(manifest);
  // So that a user's own manifest of this name replaces ours, and is not merged with it.
  object.set_annotation(kLastAppliedAnnotation, to_canonical_json(manifest));
  if (replicas) place(object.json(), {"spec", "replicas"}) = *replicas;
  CO_TRY_ASSIGN(const Kind* kind, kinds::of(object));
  const auto created = co_await store.create(*kind, object);
  if (!created.failed_with(Code::kAlreadyExists)) {
    CO_TRY(created);
  } else if (replicas) {
    Json size;
    place(size, {"spec", "replicas"}) = *replicas;
    CO_TRY(co_await store.patch(*kind, object.key(), size));
  }
  co_return Result<>();
}

}  // namespace

Task<Result<>> ensure_base_template(Store& store, std::optional<int> pool) {
  CO_TRY_ASSIGN(const std::vector<Json> manifests, parse_yaml(kBaseManifests));
  CO_TRY(co_await ensure_manifest(store, manifests.at(0), std::nullopt));
  co_return co_await ensure_manifest(store, manifests.at(1), pool);
}

Task<Result<>> ensure_interpreter_template(Store& store, std::optional<int> pool) {
  CO_TRY_ASSIGN(const std::vector<Json> manifests, parse_yaml(kInterpreterManifests));
  CO_TRY(co_await ensure_manifest(store, manifests.at(0), std::nullopt));
  if (pool) CO_TRY(co_await ensure_manifest(store, manifests.at(1), pool));
  co_return Result<>();
}

Task<> warm_interpreter_once_used(Executor& executor, Caches& caches) {
  {
    Slot<bool> used(executor);
    const Subscription listening =
        caches.of(kinds::sandbox())
            .listen([&](const ObjectPtr& /*before*/, const ObjectPtr& after) {
              if (after && after->label(kruise::kTemplateLabel) == "code-interpreter-v1" &&
                  kruise::has_started(*after)) {
                used.set(true);
              }
            });
    co_await used.take();
  }
  const Json set = parse_yaml(kInterpreterManifests).value().at(1);
  const Result<> made = co_await ensure_manifest(caches.store(), set, std::nullopt);
  if (!made) log::warn("make the code interpreter's pool: {}", made.error().message);
}

}  // namespace sandbar::cli

#include "cli/base_template.h"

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

}  // namespace

Task<Result<>> ensure_base_template(Store& store, std::optional<int> pool) {
  CO_TRY_ASSIGN(const std::vector<Json> manifests, parse_yaml(kBaseManifests));
  for (const Json& manifest : manifests) {
    Object object(manifest);
    // So that a user's own manifest of this name replaces ours, and is not merged with it.
    object.set_annotation(kLastAppliedAnnotation, to_canonical_json(manifest));
    CO_TRY_ASSIGN(const Kind* kind, kinds::of(object));
    const auto created = co_await store.create(*kind, object);
    if (!created && !created.failed_with(Code::kAlreadyExists)) co_return created.error();
    if (kind != &kinds::sandbox_set() || !pool) continue;
    Json size;
    place(size, {"spec", "replicas"}) = *pool;
    CO_TRY(co_await store.patch(*kind, object.key(), size));
  }
  co_return Result<>();
}

}  // namespace sandbar::cli

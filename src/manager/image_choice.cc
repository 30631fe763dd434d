#include "manager/image_choice.h"

#include <algorithm>

#include "base/template_protocol.h"
#include "controllers/kruise/blueprint.h"
#include "manager/extensions.h"
#include "objects/image_pulls.h"
#include "objects/kruise.h"
#include "objects/kruise_pause.h"
#include "objects/login_path.h"
#include "plan/public_address.h"
#include "store/pod_images.h"

namespace sandbar::manager {
namespace {

// A kubelet looks names up itself, so only their spelling can be judged here.
bool looks_private(std::string_view registry) {
  const std::string host = to_lower(cut(registry, ':').first);
  const size_t dot = host.rfind('.');
  if (dot == std::string::npos) return true;
  const std::string_view last = std::string_view(host).substr(dot + 1);
  if (last.empty() || std::isdigit(static_cast<unsigned char>(last[0])) != 0) {
    return !plan::is_public_ip(host);
  }
  return last == "local" || last == "localhost" || last == "svc" || last == "internal";
}

}  // namespace

Result<> name_image(Json& pod, std::string_view image, const Principal& asker, bool embedded) {
  TRY(check_image_name(image));
  const std::string_view registry = pod::registry_in(image);
  if (!embedded && !asker.admin && !registry.empty() && looks_private(registry)) {
    return fail(Code::kForbidden, "only the admin may name an image on the private registry {}",
                quote(registry));
  }
  if (!asker.admin && !split_checkpoint_image(image).first.empty()) {
    return fail(Code::kForbidden, "only the admin may name a checkpoint as an image");
  }
  place_array(pod, {"spec", "imagePullSecrets"}).push_back(JsonObject{{"name", kTeamPullSecret}});
  if (!asker.admin) place(pod, {"metadata", "annotations", pod::kTenantImageAnnotation}) = "true";
  Json& container = place_array(pod, {"spec", "containers"}).at(0);
  place(container, {"image"}) = image;
  // Otherwise a node would hand over what another team has pulled there.
  if (!embedded && !asker.admin) place(container, {"imagePullPolicy"}) = "Always";
  return {};
}

Result<> use_image(Json& blueprint, std::string_view image, const Principal& asker, bool embedded) {
  Json& pod = place(blueprint, {"template"});
  TRY(name_image(pod, image, asker, embedded));
  // A team's own `base` may be a build or a snapshot, which belongs to another image.
  Json& metadata = place(pod, {"metadata"});
  Origin().write_to(metadata);
  erase(metadata, {"annotations", template_protocol::kAnnotation});
  erase(metadata, {"annotations", kruise::kSavedEnvAnnotation});
  if (embedded) place(metadata, {"annotations", pod::kAgentOnlyAnnotation}) = "true";

  Json& container = place_array(pod, {"spec", "containers"}).at(0);
  erase(container, {"args"});
  erase(container, {"command"});
  if (embedded) return {};
  place(container, {"command"}) =
      JsonArray{"/bin/sh", "-c", R"(printf %s "$1" 2>/dev/null >"$0"; tail -f /dev/null & wait)",
                pod::kLoginPathFile, pod::kLoginPathScript};
  return {};
}

Task<Result<>> choose_source(const Context& context, const Templates& templates,
                             const Principal& asker, NewSandbox& wanted) {
  kruise::Order& order = wanted.order;
  const bool embedded = context.pods.images() != nullptr;
  if (embedded && !asker.admin && !order.image.empty()) {
    order.pod_annotations[std::string(pod::kTenantImageAnnotation)] = "true";
    order.anew = true;  // A member's pod would get the image before the annotation.
  }
  if (pod::registry_in(wanted.template_id).empty()) {
    CO_TRY_ASSIGN(order.source, co_await templates.seek(asker, wanted.template_id));
    co_return Result<>();
  }
  const auto base = templates.find(asker, "base");
  if (!base) co_return base.error().within("a sandbox from an image takes its settings from base");
  CO_TRY_ASSIGN(Json blueprint,
                kruise::blueprint_of(**base, context.caches.of(kinds::sandbox_template())));
  CO_TRY(use_image(blueprint, wanted.template_id, asker, embedded));
  // It is never stored.
  Object source = kinds::sandbox_template().make({asker.team, "image"});
  place(source.json(), {"spec"}) = std::move(blueprint);
  order.source = std::make_shared<const Object>(std::move(source));
  order.anew = true;
  order.annotations[std::string(kruise::kTemplateIdAnnotation)] = wanted.template_id;
  co_return Result<>();
}

Task<Result<>> await_image(const Context& context, NewSandbox& wanted) {
  PodImages* images = context.pods.images();
  if (images == nullptr || pod::registry_in(wanted.template_id).empty()) co_return Result<>();
  Object pod(wanted.order.source->spec()["template"].json());
  place(pod.json(), {"metadata", "namespace"}) = wanted.order.source->ns();
  CO_TRY(co_await images->fetch(std::move(pod), wanted.patience));
  wanted.order.ready_by = context.executor.now() + wanted.patience;
  co_return Result<>();
}

}  // namespace sandbar::manager

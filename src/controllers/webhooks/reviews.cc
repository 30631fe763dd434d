#include "controllers/webhooks/reviews.h"

#include "base/encoding.h"
#include "base/metrics.h"
#include "objects/admission.h"
#include "objects/agentsandbox_convert.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"

namespace sandbar::webhooks {
namespace {

constexpr size_t kMostWarnings = 16;

Json allowed() { return JsonObject{{"allowed", true}}; }

Json denied(int status, std::string_view message) {
  Json response = JsonObject{{"allowed", false}};
  place(response, {"status"}) = JsonObject{{"code", status}, {"message", message}};
  return response;
}

// Takes out the fields that `schema` lacks, and notes their paths.
void prune(Json& value, JsonView schema, const std::string& path,
           std::vector<std::string>& pruned) {
  if (value.is_array()) {
    size_t index = 0;
    for (Json& item : value.get_array()) {
      prune(item, schema["items"], fmt::format("{}[{}]", path, index++), pruned);
    }
  }
  if (!value.is_object() || !schema["properties"].present()) return;
  JsonObject& fields = value.get_object();
  for (auto* field = fields.begin(); field != fields.end();) {
    const std::string inner = fmt::format("{}.{}", path, std::string_view(field->key()));
    if (const JsonView known = schema["properties"][field->key()]; known.present()) {
      prune(field->value(), known, inner, pruned);
      ++field;
    } else {
      pruned.push_back(inner);
      field = fields.erase(field);
    }
  }
}

// The cluster may know fields of a pod that we do not, so those get a warning and no refusal.
Object with_known_fields(JsonView json, std::vector<std::string>& unknown) {
  Object object(json.json());
  if (object.spec()["template"]["spec"].present()) {
    prune(place(object.json(), {"spec", "template", "spec"}),
          JsonView(kinds::pod().schema)["properties"]["spec"], "spec.template.spec", unknown);
  }
  return object;
}

Json validate(const Kind& kind, JsonView request) {
  // What is stored already must not block the removal of a finalizer.
  if (request["object"]["spec"].json() == request["oldObject"]["spec"].json()) return allowed();
  std::vector<std::string> unknown;
  const Object before = with_known_fields(request["oldObject"], unknown);
  unknown.clear();
  Object object = with_known_fields(request["object"], unknown);
  // The API server has checked these, against a schema that may be later than ours.
  erase(object.json(), {"status"});
  Json& metadata = place(object.json(), {"metadata"});
  metadata = JsonObject{{"namespace", request["namespace"].text()},
                        {"name", JsonView(metadata)["name"].text("unnamed")}};
  const Result<> admitted = admit(kind, object, request["oldObject"].present() ? &before : nullptr);
  Json response = admitted ? allowed() : denied(422, admitted.error().message);
  unknown.resize(std::min(unknown.size(), kMostWarnings));
  for (const std::string& path : unknown) {
    place_array(response, {"warnings"}).emplace_back(fmt::format("unknown field {}", quote(path)));
  }
  return response;
}

Json fill_defaults(const Kind& kind, JsonView request) {
  Object object(request["object"].json());
  if (!object.spec().present() || object.spec().json() == request["oldObject"]["spec"].json()) {
    return allowed();
  }
  kruise::fill_defaults(kind, object);
  Json response = allowed();
  if (object.spec().json() == request["object"]["spec"].json()) return response;
  JsonArray patch;
  patch.emplace_back(
      JsonObject{{"op", "replace"}, {"path", "/spec"}, {"value", object.spec().json()}});
  place(response, {"patchType"}) = "JSONPatch";
  place(response, {"patch"}) = to_base64(to_json(patch));
  return response;
}

Result<JsonArray> convert_all(JsonView request) {
  const std::string_view version = cut(request["desiredAPIVersion"].text(), '/').second;
  JsonArray converted;
  for (const Json& json : request["objects"].items()) {
    Object object(json);
    TRY_ASSIGN(const Kind* kind, kinds::of(object));
    TRY(agentsandbox::convert(*kind, object, version));
    converted.push_back(std::move(object.json()));
  }
  return converted;
}

Json conversion(JsonView request) {
  Result<JsonArray> converted = convert_all(request);
  Json response;
  place(response, {"result", "status"}) = converted ? "Success" : "Failure";
  if (converted) {
    place(response, {"convertedObjects"}) = std::move(*converted);
  } else {
    place(response, {"result", "message"}) = converted.error().message;
  }
  return response;
}

// These remove a pod only when it, its node or its namespace is going already. Kubernetes 1.33
// deletes a namespace's Sandboxes only after its pods, so a refusal would hold it for ever.
bool clears_away(std::string_view user) {
  return user.starts_with("system:node:") || user == "system:kube-controller-manager" ||
         user == "system:serviceaccount:kube-system:namespace-controller" ||
         user == "system:serviceaccount:kube-system:pod-garbage-collector" ||
         user == "system:serviceaccount:kube-system:node-controller";
}

}  // namespace

Task<Json> Reviews::guard_pod(JsonView request) {
  const std::string_view user = request["userInfo"]["username"].text();
  if ((!own_user_.empty() && user == own_user_) || clears_away(user)) co_return allowed();
  // Deleting a collection names no pod in the request.
  const Key key{request["namespace"].string(),
                std::string(request["oldObject"]["metadata"]["name"].text(request["name"].text()))};
  // Not from a cache, which might still show a claimed sandbox as idle.
  const auto sandbox = co_await store_.get(kinds::sandbox(), key);
  if (!sandbox || (*sandbox)->deleting() || kruise::is_pooled(**sandbox) ||
      kruise::is_finished(**sandbox)) {
    co_return allowed();
  }
  const auto pod = co_await store_.get(kinds::pod(), key);
  if (!pod || (*pod)->deleting() || !(*pod)->controlled_by(**sandbox)) co_return allowed();
  // A drain takes 429 to mean that it should try again later.
  co_return denied(
      request["subResource"].text() == "eviction" ? 429 : 403,
      fmt::format("the pod belongs to the Sandbox {}, which is in use: delete that instead",
                  key.to_string()));
}

Task<Json> Reviews::guard_operation(const Kind& kind, JsonView request) {
  const Object operation = kind.make({request["namespace"].string(), request["name"].string()});
  const ListOptions neighbours{.ns = request["namespace"].string()};
  const Result<Listing> others = co_await store_.list(kind, neighbours);
  // The controller checks again.
  const Result<> alone = others ? kruise::check_only_active(operation, others->items) : Result<>();
  co_return alone ? allowed() : denied(422, alone.error().message);
}

Task<Result<Json>> Reviews::answer(std::string path, Json review) {
  const JsonView request = JsonView(review)["request"];
  const auto [action, kind_name] = cut(path, '-');
  const auto kind = kinds::named(fmt::format("{}.agents.kruise.io", kind_name));
  Json response;
  if (path == "/convert") {
    response = conversion(request);
  } else if (path == "/validate-pod-delete") {
    response = co_await guard_pod(request);
  } else if (kind && action == "/validate") {
    response = validate(**kind, request);
    if (kind_name == "sandboxupdateops" && request["operation"].text() == "CREATE" &&
        JsonView(response)["allowed"].flag()) {
      response = co_await guard_operation(**kind, request);
    }
  } else if (kind && action == "/default") {
    response = fill_defaults(**kind, request);
  } else {
    co_return fail(Code::kNotFound, "there is no webhook at {}", quote(path));
  }
  const bool passed = JsonView(response)["allowed"].flag(true);
  metrics::Counter(
      "sandbar_webhook_reviews_total", "Reviews that the API server asked for",
      {{"action", std::string(action.substr(1))}, {"allowed", passed ? "true" : "false"}})
      .add();
  place(response, {"uid"}) = request["uid"].json();
  erase(review, {"request"});
  place(review, {"response"}) = std::move(response);
  co_return review;
}

Task<> Reviews::serve(net::Exchange& exchange) {
  const std::string path(exchange.request().path());
  const size_t limit = path == "/convert" ? kMostConversionBytes : kMostReviewBytes;
  const Result<std::string> body = co_await exchange.read_body(limit);
  Result<Json> reply = body ? parse_json(*body) : body.error();
  if (reply) reply = co_await answer(path, std::move(*reply));
  net::Response response =
      reply ? net::json_response(200, *reply) : net::error_response(reply.error());
  std::ignore = co_await exchange.respond(std::move(response));
}

}  // namespace sandbar::webhooks

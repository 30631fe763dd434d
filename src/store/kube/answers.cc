#include "store/kube/answers.h"

namespace sandbar::kube {
namespace {

std::string without_deep_values(std::string_view text) {
  std::string out;
  size_t depth = 0;
  bool in_string = false;
  bool escaped = false;
  for (const char c : text) {
    const bool opens = !in_string && (c == '{' || c == '[');
    if (opens && ++depth == kMaxJsonDepth) out += fmt::format("\"{}\"", kTooDeep);
    if (depth < kMaxJsonDepth) out += c;
    if (!in_string && (c == '}' || c == ']') && depth > 0) --depth;
    if (c == '"' && !escaped) in_string = !in_string;
    escaped = in_string && c == '\\' && !escaped;
  }
  return out;
}

Code code_of_refusal(int status, JsonView refusal) {
  const auto says = [message = refusal["message"].text()](std::string_view words) {
    return message.find(words) != std::string_view::npos;
  };
  switch (status) {
    case 400:
    case 415:
    case 422:
      return Code::kInvalid;
    case 403:
      return Code::kForbidden;
    case 404:  // An absent object is named. An absent kind is not.
      return refusal["details"]["name"].text().empty() ? Code::kUnsupported : Code::kNotFound;
    case 405:
      return Code::kUnsupported;
    case 409:
      return refusal["reason"].text() == "AlreadyExists" ? Code::kAlreadyExists : Code::kConflict;
    case 413:
      return Code::kTooLarge;
    case 429:
      return Code::kExhausted;
    case 500:
      if (says("request is too large") || says("larger than max")) return Code::kTooLarge;
      return says("database space exceeded") ? Code::kNoSpace : Code::kUnavailable;
    case 504:
      return Code::kTimeout;
    default:  // A 401 too: it is our fault, and not that of whoever we are serving.
      return Code::kUnavailable;
  }
}

}  // namespace

Result<Json> parse_answer(std::string_view text) {
  Result<Json> json = parse_json(text);
  if (!json) json = parse_json(without_deep_values(text));
  if (json) return json;
  return fail(Code::kUnavailable, "the API server sent {}", json.error().message);
}

Reply read_refusal(const Request& request, int status, std::string_view body) {
  Reply reply{.status = status};
  if (const Result<Json> json = parse_json(body)) reply.refusal = *json;
  const JsonView refusal = reply.refusal;
  Error error{code_of_refusal(status, refusal),
              std::string(refusal["message"].text().substr(0, 4096))};
  if (error.message.empty()) error.message = quote(trim(body));
  const bool at_webhook = error.message.find("failed calling webhook") != std::string::npos;
  const std::string attempt(trim(fmt::format("{} {}", request.verb, request.resource)));
  if (status == 404 && error.code == Code::kUnsupported) {
    error.message = request.resource.empty()
                        ? fmt::format("the API server has no {}", quote(request.target))
                        : fmt::format(
                              "the API server does not serve {}: its CRD is missing or "
                              "of another version; see `sandbar crds`",
                              request.resource);
  } else if (status == 403 && error.message.find(" cannot ") != std::string::npos) {
    error = error.within("missing RBAC permission to " + attempt);
  } else if (status >= 429 || status < 400) {
    error = error.within(fmt::format("{}: the API server answered {}", attempt, status));
  }
  reply.in_doubt = status >= 500 && !at_webhook &&
                   (error.code == Code::kUnavailable || error.code == Code::kTimeout);
  reply.body = std::move(error);
  return reply;
}

ObjectPtr to_object(const Kind& kind, Json json) {
  erase(json, {"metadata", "managedFields"});
  if (!JsonView(json)["kind"].present()) {
    place(json, {"apiVersion"}) = kind.api_version();
    place(json, {"kind"}) = kind.name;
  }
  return std::make_shared<Object>(std::move(json));
}

bool covers(JsonView have, JsonView want) {
  if (want.json().is_object()) {
    return std::ranges::all_of(want.fields(), [have](const auto& field) {
      return covers(have[field.key()], field.value());
    });
  }
  if (want.json().is_array()) {
    for (size_t i = 0; i < want.items().size(); ++i) {
      if (!covers(have.at(i), want.at(i))) return false;
    }
    return true;
  }
  return !want.present() || have.json() == want.json();
}

}  // namespace sandbar::kube

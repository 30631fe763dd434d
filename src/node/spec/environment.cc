#include "node/spec/environment.h"

#include <algorithm>

#include "base/encoding.h"
#include "node/kernel/network.h"
#include "objects/pod.h"

namespace sandbar::node {
namespace {

Error too_much_text() {
  return fail(Code::kTooLarge, "variables and arguments may hold {} bytes", kMostEnvBytes);
}

Error not_found(const Kind& kind, std::string_view name) {
  return fail(Code::kNotFound, "{} {} was not found", kind.name, quote(name));
}

// Nothing for a key that is missing and optional.
Result<std::optional<std::string>> value_from(JsonView source, const Object& pod,
                                              std::string_view ip, const Lookup& lookup) {
  if (source["fieldRef"].present()) {
    TRY_ASSIGN(std::string value, field_of_pod(source["fieldRef"]["fieldPath"].text(), pod, ip));
    return std::optional(std::move(value));
  }
  const bool secret = source["secretKeyRef"].present();
  const Kind& kind = secret ? kinds::secret() : kinds::config_map();
  const JsonView reference = source[secret ? "secretKeyRef" : "configMapKeyRef"];
  const bool optional = reference["optional"].flag();
  const ObjectPtr object = lookup(kind, reference["name"].text());
  if (!object && !optional) return not_found(kind, reference["name"].text());
  // This entry alone: there may be a variable for each of thousands.
  const JsonView entries = object ? JsonView(object->json()) : JsonView();
  const std::string_view key = reference["key"].text();
  if (const JsonView encoded = entries[secret ? "data" : "binaryData"][key]; encoded.present()) {
    TRY_ASSIGN(std::string value, from_base64(encoded.text()));
    return std::optional(std::move(value));
  }
  if (entries["data"][key].present()) return std::optional(entries["data"][key].string());
  if (optional) return std::optional<std::string>();
  return fail(Code::kNotFound, "{} {} has no key {}", kind.name, quote(reference["name"].text()),
              quote(reference["key"].text()));
}

}  // namespace

Result<std::string> expand_variables(std::string_view text, const StringMap& variables) {
  std::string expanded;
  const size_t after_last_bracket = text.size() - (text.rfind(')') + 1);
  while (!text.empty() && expanded.size() <= kMostEnvBytes) {
    const bool reference = text.starts_with("$(") && text.size() > after_last_bracket;
    size_t used = 1;
    if (reference) {
      used = text.find(')') + 1;
      const auto variable = variables.find(text.substr(2, used - 3));
      expanded += variable == variables.end() ? text.substr(0, used) : variable->second;
    } else {
      if (text.starts_with("$$")) used = 2;
      expanded += text.front();
    }
    text.remove_prefix(used);
  }
  if (expanded.size() > kMostEnvBytes) return too_much_text();
  return expanded;
}

Result<std::string> field_of_pod(std::string_view path, const Object& pod, std::string_view ip) {
  if (path == "metadata.name") return std::string(pod.name());
  if (path == "metadata.namespace") return std::string(pod.ns());
  if (path == "metadata.uid") return std::string(pod.uid());
  if (path == "spec.nodeName") return std::string(pod::kEmbeddedNode);
  if (path == "spec.serviceAccountName") return pod.spec()["serviceAccountName"].string();
  if (path == "status.podIP" || path == "status.podIPs") return std::string(ip);
  if (path == "status.hostIP" || path == "status.hostIPs") return std::string(kRouterIp);
  for (const char* map : {"labels", "annotations"}) {
    const std::string whole = fmt::format("metadata.{}", map);
    if (path == whole) {
      std::vector<std::string> lines;
      for (const auto& [name, value] : pod.metadata()[map].string_map()) {
        lines.push_back(name + "=" + to_json(Json(value)));
      }
      return join(lines, "\n");
    }
    const size_t key = whole.size() + 2;
    if (path.starts_with(whole + "['") && path.substr(key).ends_with("']")) {
      return pod.metadata()[map][path.substr(key, path.size() - key - 2)].string();
    }
  }
  return fail(Code::kInvalid, "a pod has no field {} to refer to", quote(path));
}

Result<StringMap> entries_of(const Lookup& lookup, const Kind& kind, std::string_view name,
                             bool optional) {
  const ObjectPtr object = lookup(kind, name);
  if (!object && optional) return StringMap();
  if (!object) return not_found(kind, name);
  const bool secret = &kind == &kinds::secret();
  StringMap entries = secret ? StringMap() : (*object)["data"].string_map();
  for (const auto& [key, text] : (*object)[secret ? "data" : "binaryData"].string_map()) {
    TRY_ASSIGN(entries[key], from_base64(text));
  }
  return entries;
}

Result<StringMap> variables_of(JsonView container, const Object& pod, std::string_view ip,
                               const Lookup& lookup) {
  StringMap variables;
  size_t bytes = 0;
  const auto set = [&](const std::string& name, std::string value) -> Result<> {
    if (name.empty() || name.find('=') != std::string::npos) {
      return fail(Code::kInvalid, "{} cannot be the name of a variable", quote(name));
    }
    bytes += name.size() + value.size();
    if (bytes > kMostEnvBytes) return too_much_text();
    variables[name] = std::move(value);
    return {};
  };

  for (const JsonView source : container["envFrom"].items()) {
    const bool secret = source["secretRef"].present();
    const JsonView reference = source[secret ? "secretRef" : "configMapRef"];
    TRY_ASSIGN(const StringMap entries,
               entries_of(lookup, secret ? kinds::secret() : kinds::config_map(),
                          reference["name"].text(), reference["optional"].flag()));
    for (const auto& [key, value] : entries) TRY(set(source["prefix"].string() + key, value));
  }
  for (const JsonView variable : container["env"].items()) {
    std::optional<std::string> value;
    if (variable["valueFrom"].present()) {
      TRY_ASSIGN(value, value_from(variable["valueFrom"], pod, ip, lookup));
    } else {
      TRY_ASSIGN(value, expand_variables(variable["value"].text(), variables));
    }
    if (value) TRY(set(variable["name"].string(), std::move(*value)));
  }
  return variables;
}

Result<uint16_t> port_of(JsonView port, JsonView container) {
  int64_t number = port.integer(parse_number<int64_t>(port.text()).value_or(0));
  for (const JsonView named : container["ports"].items()) {
    if (named["name"].present() && named["name"].text() == port.text("?")) {
      number = named["containerPort"].integer();
    }
  }
  if (number > 0 && number <= UINT16_MAX) return static_cast<uint16_t>(number);
  return fail(Code::kInvalid, "{} is not a port of the container", to_json(port.json()));
}

bool is_inner_path(std::string_view path) {
  return !path.starts_with('/') && path.find('\0') == std::string_view::npos &&
         std::ranges::count(split(path, '/'), "..") == 0;
}

}  // namespace sandbar::node

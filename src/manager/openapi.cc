#include "manager/openapi.h"

#include <set>

#include "manager/embedded_files.h"
#include "objects/yaml.h"

namespace sandbar::manager {
namespace {

// The router's form of "/sandboxes/{id}".
std::string starred(std::string_view path) {
  std::vector<std::string> segments;
  for (const std::string_view segment : split(path, '/')) {
    segments.emplace_back(segment.starts_with('{') ? "*" : segment);
  }
  return join(segments, "/");
}

Json describe_routes(const Router& router, std::string_view version) {
  static const Json kWhole = parse_yaml(embedded_file("openapi.yaml").value()).value().at(0);
  const std::vector<std::string> routes = router.routes();
  std::set<std::string> undescribed;
  for (const std::string& route : routes) undescribed.insert(to_lower(route));

  Json document = kWhole;
  erase(document, {"x-shared"});
  place(document, {"info", "version"}) = version;
  place(document, {"paths"}) = JsonObject();
  for (const auto& [path, item] : JsonView(kWhole)["paths"].fields()) {
    for (const auto& [method, operation] : JsonView(item).fields()) {
      if (undescribed.erase(fmt::format("{} {}", std::string_view(method), starred(path))) == 0) {
        continue;
      }
      place(document, {"paths", path, method}) = operation;
      if (const JsonView shared = JsonView(item)["parameters"]; shared.present()) {
        place(document, {"paths", path, "parameters"}) = shared.json();
      }
    }
  }
  for (const std::string& route : undescribed) {
    const auto [method, pattern] = cut(route, ' ');
    place(document, {"paths", pattern, method, "x-undocumented"}) = true;
  }
  return document;
}

// `text` is made for the first request, by when every route has been added.
Task<Reply> send_openapi(const Router& router, const std::string& version, std::string& text,
                         Request& /*request*/) {
  if (text.empty()) text = to_json(describe_routes(router, version));
  net::Response response = net::json_response(200, nullptr);
  response.body = text;
  co_return response;
}

}  // namespace

void add_openapi_route(Router& router, std::string_view version) {
  router.add(
      {"GET", "/openapi.json", Access::kOpen,
       std::bind_front(send_openapi, std::cref(router), std::string(version), std::string())});
}

}  // namespace sandbar::manager

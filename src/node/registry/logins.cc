#include "node/registry/logins.h"

#include <algorithm>
#include <cstdlib>

#include "base/encoding.h"

namespace sandbar::node::registry {
namespace {

// How closely `key` names the image. 0 if it leads elsewhere.
size_t closeness(std::string_view key, std::string_view image) {
  if (const size_t scheme = key.find("://"); scheme != std::string_view::npos) {
    key.remove_prefix(scheme + 3);
  }
  auto [given_host, path] = cut(key, '/');
  if (path.ends_with('/')) path.remove_suffix(1);
  if (path == "v1" || path == "v2") path = {};
  std::string host = to_lower(given_host);
  if (host == "index.docker.io" || host == "registry-1.docker.io") host = "docker.io";

  const auto [registry, rest] = cut(image, '/');
  const bool same_host =
      host.starts_with("*.") ? cut(registry, '.').second == host.substr(2) : registry == host;
  const std::string repository = fmt::format("{}/", rest.substr(0, rest.find_first_of(":@")));
  if (!same_host || !(path.empty() || repository.starts_with(fmt::format("{}/", path)))) return 0;
  return (2 * path.size()) + (registry == host ? 2 : 1);
}

std::optional<Login> login_of(JsonView entry) {
  const auto decoded = from_base64(entry["auth"].text());
  if (decoded && !decoded->empty()) return *decoded;
  if (entry["username"].text().empty()) return std::nullopt;
  return fmt::format("{}:{}", entry["username"].text(), entry["password"].text());
}

}  // namespace

std::optional<Login> find_login(JsonView config, std::string_view image) {
  std::optional<Login> best;
  size_t closest = 0;
  for (const auto& [key, entry] : (config["auths"].present() ? config["auths"] : config).fields()) {
    const size_t own = closeness(key, image);
    if (own <= closest) continue;
    if (auto login = login_of(entry)) {
      best = std::move(login);
      closest = own;
    }
  }
  return best;
}

Path default_docker_config() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets any.
  if (const char* folder = std::getenv("DOCKER_CONFIG")) return Path(folder) / "config.json";
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  return home == nullptr ? Path() : Path(home) / ".docker/config.json";
}

Result<Json> read_docker_config(const Path& path) {
  const auto text = read_file(path);
  if (text.failed_with(Code::kNotFound)) return Json();
  if (!text) return text.error();
  auto config = parse_json(*text);
  if (!config) return config.error().within(path.native());
  return config;
}

Challenge parse_challenge(std::string_view header) {
  Challenge challenge;
  for (std::string_view rest = trim(header); !rest.empty(); rest = trim(rest)) {
    // A word that no "=" follows begins the next challenge.
    const size_t end = std::min(rest.find_first_of(" \t,="), rest.size());
    if (!trim(rest.substr(end)).starts_with('=')) {
      if (end > 0 && challenge.scheme == "bearer") break;
      if (end > 0) challenge = {.scheme = to_lower(rest.substr(0, end))};
      rest.remove_prefix(std::max<size_t>(end, 1));
      continue;
    }
    const auto [name, after] = cut(rest, '=');
    rest = trim(after);
    std::string value;
    if (rest.starts_with('"')) {
      size_t at = 1;
      for (; at < rest.size() && rest[at] != '"'; ++at) {
        if (rest[at] == '\\' && at + 1 < rest.size()) ++at;
        value += rest[at];
      }
      rest.remove_prefix(at);
    } else {
      value = trim(cut(rest, ',').first);
    }
    rest = cut(rest, ',').second;
    challenge.parameters.emplace(to_lower(trim(name)), std::move(value));
  }
  return challenge;
}

}  // namespace sandbar::node::registry

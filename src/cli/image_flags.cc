#include "cli/image_flags.h"

#include <cstdlib>

#include "net/http.h"
#include "net/tls.h"
#include "node/images/image_name.h"
#include "node/registry/logins.h"
#include "objects/image_pulls.h"
#include "objects/quantity.h"

namespace sandbar::cli {
namespace {

using node::ImageOptions;
using node::registry::Url;

// As the canonical names of its images have it.
Result<std::string> read_registry(std::string_view text) {
  const std::string sample = fmt::format("{}/image", text);
  const auto name = node::images::canonical_name(sample);
  if (name && pod::registry_in(sample) == text) return std::string(cut(*name, '/').first);
  return fail(Code::kInvalid, "{} is not a registry: write host or host:port", quote(text));
}

Result<> add_registries(std::set<std::string>& registries, std::string_view text) {
  for (const std::string_view one : split(text, ',')) {
    TRY_ASSIGN(std::string registry, read_registry(one));
    registries.insert(std::move(registry));
  }
  return {};
}

Result<> add_mirror(ImageOptions& options, std::string_view text) {
  auto [of, at] = cut(text, '=');
  if (at.empty()) at = std::exchange(of, "docker.io");
  TRY_ASSIGN(std::string registry, read_registry(of));
  TRY_ASSIGN(Url url, Url::parse(at));
  while (url.target.ends_with('/')) url.target.pop_back();
  options.registries.mirrors.emplace(std::move(registry), std::move(url));
  return {};
}

Result<> set_budget(ImageOptions& options, std::string_view text) {
  TRY_ASSIGN(options.budget, quantity_units(Json(text)));
  return {};
}

Result<> set_docker_config(ImageOptions& options, std::string_view path) {
  TRY(open_file(path, O_RDONLY));
  TRY(node::registry::read_docker_config(path));
  options.registries.docker_config = std::filesystem::absolute(path);
  return {};
}

Result<> add_authority(ImageOptions& options, std::string_view path) {
  TRY_ASSIGN(const std::string pem, read_file(path));
  TRY(net::TlsClient::make({.authorities = pem + "\n"}));
  options.registries.authorities += pem + "\n";
  return {};
}

std::string either_variable(const std::string& name) {
  for (const std::string& spelling : {name, to_lower(name)}) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets any.
    if (const char* value = std::getenv(spelling.c_str())) return value;
  }
  return {};
}

}  // namespace

std::vector<Flag> image_flags(ImageOptions& options, bool& given) {
  std::vector<Flag> flags{
      {"--image-budget", "Disk for pulled images, such as 200Gi (half the disk)",
       std::bind_front(set_budget, std::ref(options))},
      {"--registry-mirror", "[REGISTRY=]URL to try before that registry (docker.io)",
       std::bind_front(add_mirror, std::ref(options))},
      {"--insecure-registry", "A registry that may speak plain HTTP",
       std::bind_front(add_registries, std::ref(options.registries.insecure))},
      {"--team-registry", "A registry on a private address that any key may pull from",
       std::bind_front(add_registries, std::ref(options.registries.for_teams))},
      {"--registry-config", "Docker's config.json, with logins (~/.docker/config.json)",
       std::bind_front(set_docker_config, std::ref(options))},
      {"--registry-ca", "A PEM file of authorities, trusted instead of the system's",
       std::bind_front(add_authority, std::ref(options))},
  };
  for (Flag& one : flags) {
    one.set = [set = one.set, &given](std::string_view text) {
      given = true;
      return set(text);
    };
  }
  return flags;
}

Result<> read_image_environment(ImageOptions& options) {
  node::registry::Options& registries = options.registries;
  if (registries.docker_config.empty()) {
    registries.docker_config = node::registry::default_docker_config();
  }
  const std::string given = either_variable("HTTPS_PROXY");
  if (given.empty()) return {};
  std::string_view rest = given;
  if (rest.starts_with("http://")) rest.remove_prefix(std::string_view("http://").size());
  if (rest.find("://") != std::string_view::npos) {
    return fail(Code::kInvalid, "HTTPS_PROXY must start with http://");
  }
  if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
    TRY_ASSIGN(registries.proxy_login, net::percent_decode(rest.substr(0, at), false));
    rest.remove_prefix(at + 1);
  }
  const auto url = Url::parse(fmt::format("http://{}", rest));
  if (!url) return url.error().within("HTTPS_PROXY");
  TRY_ASSIGN(registries.proxy, url->address());
  registries.no_proxy = either_variable("NO_PROXY");
  return {};
}

}  // namespace sandbar::cli

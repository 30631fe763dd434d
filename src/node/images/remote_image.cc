#include "node/images/remote_image.h"

#include <algorithm>

#include "node/images/image_name.h"

namespace sandbar::node::images {
namespace {

constexpr std::string_view kDockerHub = "docker.io";
constexpr std::string_view kDockerHubHost = "registry-1.docker.io";

Task<Result<Document>> fetch_document(registry::Repository& repository, std::string kind,
                                      std::string reference) {
  CO_TRY_ASSIGN(const std::string text, co_await repository.read_document(kind + "/" + reference));
  auto document = parse_document(text, is_digest(reference) ? reference : "");
  if (!document) co_return document.error().within(kind + "/" + reference);
  co_return document;
}

Result<std::string> digest_in(JsonView descriptor) {
  const std::string_view digest = descriptor["digest"].text();
  if (is_digest(digest)) return std::string(digest);
  return fail(Code::kInvalid, "the manifest lists {}, which is not a sha256 digest", quote(digest));
}

// Goes down from an index, through those of platforms, to a manifest.
Task<Result<Document>> fetch_own_platform(registry::Repository& repository, Document document) {
  for (int depth = 0; JsonView(document.json)["manifests"].present(); ++depth) {
    if (depth == kMaxIndexDepth) {
      co_return fail(Code::kTooLarge, "indexes are nested more than {} deep", kMaxIndexDepth);
    }
    const std::vector<JsonView> ours = images_for_here(document.json);
    if (ours.empty()) co_return wrong_platform();
    CO_TRY_ASSIGN(const std::string digest, digest_in(ours.front()));
    CO_TRY_ASSIGN(document, co_await fetch_document(repository, "manifests", digest));
  }
  co_return document;
}

Task<Result<Manifest>> fetch_manifest(registry::Repository& repository, Document top) {
  CO_TRY_ASSIGN(const Document document, co_await fetch_own_platform(repository, std::move(top)));
  const JsonView manifest(document.json);
  if (manifest["schemaVersion"].integer(2) != 2 || !manifest["config"].present()) {
    co_return fail(Code::kInvalid, "its manifest is neither OCI's nor Docker's of version 2");
  }
  CO_TRY(check_is_image(manifest));
  std::vector<LayerBlob> layers;
  for (const JsonView layer : manifest["layers"].items()) {
    CO_TRY_ASSIGN(std::string digest, digest_in(layer));
    const int64_t size = layer["size"].integer(-1);
    if (size < 0) co_return fail(Code::kInvalid, "the manifest gives layer {} no size", digest);
    layers.push_back(
        {.member = {.size = static_cast<uint64_t>(size)}, .digest = std::move(digest)});
  }
  CO_TRY_ASSIGN(const std::string id, digest_in(manifest["config"]));
  CO_TRY_ASSIGN(const Document config, co_await fetch_document(repository, "blobs", id));
  co_return assemble_manifest(config, std::move(layers));
}

}  // namespace

size_t count_sources(const registry::Options& options, std::string_view image) {
  return options.mirrors.count(std::string(cut(image, '/').first)) + 1;
}

Task<Result<RemoteImage>> find_remote_image(registry::Dialer& dialer, PullOrder order,
                                            size_t source) {
  const registry::Options& options = dialer.options();
  const auto [host, rest] = cut(order.image, '/');
  const size_t mark = rest.find_first_of(":@");
  registry::Repository::Place place{
      .root = {.authority = std::string(host == kDockerHub ? kDockerHubHost : host)},
      .name = std::string(rest.substr(0, mark)),
      .login = order.login};
  RemoteImage image{.vouched_for = options.for_teams.contains(std::string(host))};
  if (source + 1 < count_sources(options, order.image)) {
    const auto first = options.mirrors.lower_bound(std::string(host));
    place.root = std::next(first, static_cast<ptrdiff_t>(source))->second;
    // A mirror's path is that of a project in it.
    if (const std::string path = std::exchange(place.root.target, {}); !path.empty()) {
      place.name = fmt::format("{}/{}", path.substr(1), place.name);
    }
    place.login.reset();  // It is the registry's.
    image.vouched_for = true;
  }
  place.public_only = !order.tenant.empty() && !image.vouched_for;
  if (!place.login && order.tenant.empty()) {
    CO_TRY_ASSIGN(const Json config, registry::read_docker_config(options.docker_config));
    const std::string_view authority = place.root.authority;
    place.login = registry::find_login(
        config, fmt::format("{}/{}", authority == kDockerHubHost ? host : authority, place.name));
  }
  image.repository = std::make_unique<registry::Repository>(dialer, std::move(place));
  const std::string reference(rest.substr(mark + 1));
  CO_TRY_ASSIGN(Document top, co_await fetch_document(*image.repository, "manifests", reference));
  image.digest = top.digest;
  CO_TRY_ASSIGN(image.manifest, co_await fetch_manifest(*image.repository, std::move(top)));
  co_return image;
}

}  // namespace sandbar::node::images

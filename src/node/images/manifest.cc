#include "node/images/manifest.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/digest.h"
#include "node/images/image_name.h"

namespace sandbar::node::images {
namespace {

constexpr std::array<std::string_view, 4> kListedTypes{
    "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json"};
// The last is what Docker 1.10 wrote.
constexpr std::array<std::string_view, 3> kConfigTypes{
    "application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json",
    "application/octet-stream"};

// Some tools leave a type out.
bool is_one_of(JsonView type, std::span<const std::string_view> known) {
  return type.text().empty() || std::ranges::count(known, type.text()) > 0;
}

// Of a platform in an index, or of a configuration. Some tools write what uname says.
bool runs_here(JsonView platform) {
  const std::string_view architecture = platform["architecture"].text(kArchitecture);
  return platform["os"].text("linux") == "linux" &&
         (architecture == kArchitecture ||
          architecture == (kArchitecture == "amd64" ? "x86_64" : "aarch64"));
}

// One of the images that an archive lists.
struct Listed {
  JsonView entry;
  std::string identity;
  std::vector<std::string> names;
};

Result<Document> read_json(const ImageArchive& archive, std::string_view member,
                           std::string_view expected_digest = {}) {
  TRY_ASSIGN(const std::string text, archive.read_document(member));
  auto document = parse_document(text, expected_digest);
  if (!document) return document.error().within(quote(member));
  return document;
}

Result<std::string> blob_name(std::string_view digest) {
  if (!is_digest(digest)) return fail(Code::kInvalid, "{} is not a sha256 digest", quote(digest));
  return fmt::format("blobs/sha256/{}", cut(digest, ':').second);
}

Result<Document> read_blob(const ImageArchive& archive, JsonView descriptor) {
  TRY_ASSIGN(const std::string member, blob_name(descriptor["digest"].text()));
  return read_json(archive, member, descriptor["digest"].text());
}

Result<JsonView> choose(const std::vector<Listed>& images, std::string_view name) {
  if (images.empty()) return wrong_platform();
  const auto differs = [&](const Listed& image) { return image.identity != images[0].identity; };
  if (std::ranges::none_of(images, differs)) return images[0].entry;
  std::vector<const Listed*> tagged;
  for (const Listed& image : images) {
    if (name.ends_with("@" + image.identity)) return image.entry;
    for (const std::string& label : image.names) {
      const auto canonical = canonical_name(label);
      if (canonical && *canonical == name) return image.entry;
      if (name.ends_with(":" + label)) tagged.push_back(&image);
    }
  }
  // An OCI layout may give the tag alone. Docker gives it too, for images of different names.
  const auto is_another = [&](const Listed* image) { return image->names != tagged[0]->names; };
  if (!tagged.empty() && std::ranges::none_of(tagged, is_another)) return tagged[0]->entry;
  return fail(Code::kInvalid, "the archive holds {} images, and none is called {}", images.size(),
              name);
}

// Goes down from the layout's index, through those of platforms, to a manifest.
Result<Document> find_oci_manifest(const ImageArchive& archive, Document document,
                                   std::string_view name) {
  const std::string_view pin = cut(name, '@').second;
  bool pin_seen = pin.empty();
  for (int depth = 0; JsonView(document.json)["manifests"].present(); ++depth) {
    if (depth == kMaxIndexDepth) {
      return fail(Code::kTooLarge, "indexes are nested more than {} deep", kMaxIndexDepth);
    }
    std::vector<Listed> images;
    for (const JsonView entry : images_for_here(document.json)) {
      const JsonView notes = entry["annotations"];
      images.push_back({.entry = entry,
                        .identity = entry["digest"].string(),
                        .names = {notes["org.opencontainers.image.ref.name"].string(),
                                  notes["io.containerd.image.name"].string()}});
      if (depth > 0) break;  // These are variants of one image.
    }
    TRY_ASSIGN(const JsonView chosen, choose(images, name));
    TRY_ASSIGN(document, read_blob(archive, chosen));
    pin_seen = pin_seen || document.digest == pin;
  }
  if (!pin_seen) return fail(Code::kInvalid, "the image's digest is not {}", pin);
  return document;
}

Result<Manifest> read_oci(const ImageArchive& archive, Document index, std::string_view name) {
  TRY_ASSIGN(const Document document, find_oci_manifest(archive, std::move(index), name));
  const JsonView manifest(document.json);
  TRY(check_is_image(manifest));
  TRY_ASSIGN(const Document config, read_blob(archive, manifest["config"]));
  std::vector<LayerBlob> layers;
  for (const JsonView layer : manifest["layers"].items()) {
    TRY_ASSIGN(const std::string blob, blob_name(layer["digest"].text()));
    TRY_ASSIGN(const auto member, archive.find(blob));
    layers.push_back({.member = member, .digest = layer["digest"].string()});
  }
  return assemble_manifest(config, std::move(layers));
}

Result<Manifest> read_docker(const ImageArchive& archive, std::string_view name) {
  if (name.find('@') != std::string_view::npos) {
    return fail(Code::kInvalid, "a docker archive does not record its digest: name it by a tag");
  }
  TRY_ASSIGN(const Document list, read_json(archive, "manifest.json"));
  std::vector<Listed> images;
  for (const JsonView entry : JsonView(list.json).items()) {
    images.push_back({.entry = entry,
                      .identity = entry["Config"].string(),
                      .names = entry["RepoTags"].strings()});
  }
  TRY_ASSIGN(const JsonView image, choose(images, name));
  // The configuration's file is named after its digest.
  const std::string_view config_name = image["Config"].text();
  const std::string digest = "sha256:" + Path(config_name).stem().string();
  TRY_ASSIGN(const Document config,
             read_json(archive, config_name, is_digest(digest) ? digest : std::string()));
  std::vector<LayerBlob> layers;
  for (const JsonView layer : image["Layers"].items()) {
    TRY_ASSIGN(const auto member, archive.find(layer.text()));
    layers.push_back({.member = member});
  }
  return assemble_manifest(config, std::move(layers));
}

}  // namespace

std::vector<JsonView> images_for_here(JsonView index) {
  std::array<std::vector<JsonView>, 3> ranks;
  for (const JsonView entry : index["manifests"].items()) {
    const JsonView platform = entry["platform"];
    if (!runs_here(platform) || !is_one_of(entry["mediaType"], kListedTypes) ||
        !is_one_of(entry["artifactType"], kConfigTypes)) {
      continue;
    }
    // Any other variant asks more of the processor than this one may have.
    const std::string_view variant = platform["variant"].text();
    const bool plain = variant.empty() || variant == (kArchitecture == "amd64" ? "v1" : "v8");
    const size_t rank = plain ? 0 : 1;
    ranks.at(platform.present() ? rank : 2).push_back(entry);
  }
  std::vector<JsonView> entries;
  for (const auto& rank : ranks) entries.insert(entries.end(), rank.begin(), rank.end());
  return entries;
}

Result<> check_is_image(JsonView manifest) {
  const JsonView type = manifest["config"]["mediaType"];
  if (is_one_of(type, kConfigTypes)) return {};
  return fail(Code::kInvalid, "it is not an image, but an artifact of the type {}",
              quote(manifest["artifactType"].text(type.text())));
}

Error wrong_platform() {
  return fail(Code::kUnsupported, "it has no image for linux/{}", kArchitecture);
}

Result<Manifest> assemble_manifest(const Document& config, std::vector<LayerBlob> layers) {
  const JsonView fields(config.json);
  if (!runs_here(fields)) return wrong_platform();
  if (const std::string_view type = fields["rootfs"]["type"].text("layers"); type != "layers") {
    return fail(Code::kInvalid, "its rootfs is of the unknown type {}", quote(type));
  }
  const JsonView diff_ids = fields["rootfs"]["diff_ids"];
  if (layers.empty()) return fail(Code::kInvalid, "the image has no layers");
  if (diff_ids.items().size() != layers.size()) {
    return fail(Code::kInvalid, "the manifest has {} layers, and the configuration {}",
                layers.size(), diff_ids.items().size());
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    layers[i].diff_id = diff_ids.at(i).string();
    TRY(blob_name(layers[i].diff_id));
  }
  return Manifest{
      .id = config.digest, .settings = Json(fields["config"].json()), .layers = std::move(layers)};
}

Result<Document> parse_document(std::string_view text, std::string_view expected_digest) {
  Document document{.digest = as_digest(sha256(text))};
  TRY(check_digest(expected_digest, document.digest));
  TRY_ASSIGN(document.json, parse_json(text));
  return document;
}

Result<> check_digest(std::string_view expected, std::string_view actual) {
  if (expected.empty() || expected == actual) return {};
  return fail(Code::kInvalid, "damaged: its digest is {}, and should be {}", actual, expected);
}

Result<Manifest> read_manifest(const ImageArchive& archive, std::string_view name) {
  if (archive.find("index.json")) {
    TRY_ASSIGN(Document index, read_json(archive, "index.json"));
    // Docker 25 leaves the index empty when it saves an image that has no tag.
    if (!JsonView(index.json)["manifests"].items().empty()) {
      return read_oci(archive, std::move(index), name);
    }
  }
  if (archive.find("manifest.json")) return read_docker(archive, name);
  return fail(Code::kInvalid,
              "not an OCI or a docker archive: no index.json or manifest.json lists an image");
}

}  // namespace sandbar::node::images

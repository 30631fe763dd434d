#include "cli/manifests.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/file.h"

namespace sandbar::cli {
namespace {

constexpr size_t kMostManifestBytes = size_t{16} << 20U;

Result<> add_manifest(Manifests& manifests, Manifest manifest);

Result<> add_list_items(Manifests& manifests, const Manifest& list) {
  const std::string_view kind = list.object["kind"].text();
  const JsonArray& items = list.object["items"].items();
  const Lines& lines = list.lines.at("items");
  for (size_t at = 0; at < items.size(); ++at) {
    Object item(items[at]);
    // An API server leaves these out of the items of a PodList and the like.
    if (item.json().is_object() && !item["kind"].present() && !item["apiVersion"].present()) {
      place(item.json(), {"apiVersion"}) = list.object["apiVersion"].json();
      place(item.json(), {"kind"}) = kind.substr(0, kind.rfind("List"));
    }
    TRY(add_manifest(manifests, {list.source, lines.inside.at(at), nullptr, std::move(item)}));
  }
  return {};
}

Result<> add_manifest(Manifests& manifests, Manifest manifest) {
  const Object& object = manifest.object;
  if (!object.json().is_object()) {
    return manifest.locate(fail(Code::kInvalid,
                                "a document must be a mapping with apiVersion and kind, not {}",
                                quote(to_json(object.json()), 60)));
  }
  if (const Json* items = object.json().get_object().if_contains("items");
      items != nullptr && (items->is_array() || items->is_null()) &&
      object["kind"].text().ends_with("List")) {
    return add_list_items(manifests, manifest);
  }
  if (object["apiVersion"].text() == "v1" && object["kind"].text() == "Namespace") {
    manifests.has_namespaces = true;
    return {};
  }
  const Result<const Kind*> kind = kinds::of(object);
  if (!kind) return manifest.locate(kind.error());
  manifest.kind = *kind;
  manifests.all.push_back(std::move(manifest));
  return {};
}

// The path itself if it exists, or matches nothing.
std::vector<Path> paths_matching(const std::string& pattern) {
  std::error_code error;
  if (std::filesystem::exists(pattern, error)) return {pattern};
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  ::glob(pattern.c_str(), GLOB_NOCHECK, nullptr, &found);
  std::vector<Path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  return paths;
}

Result<> add_files(std::vector<Path>& files, const Path& path, bool recursive) {
  std::error_code error;
  if (path == "-" || !std::filesystem::is_directory(path, error)) {
    files.push_back(path);
    return {};
  }
  const std::set<std::filesystem::directory_entry> entries(
      std::filesystem::directory_iterator(path, error), {});
  if (error) return from_errno(error.value(), "read folder " + path.native());
  for (const auto& entry : entries) {
    const std::string& name = entry.path().native();
    if (entry.is_directory(error)) {
      if (recursive && !entry.is_symlink(error)) TRY(add_files(files, name, recursive));
    } else if (name.ends_with(".yaml") || name.ends_with(".yml") || name.ends_with(".json")) {
      files.emplace_back(name);
    }
  }
  return {};
}

Result<> settle_namespace(Manifest& manifest, const std::string& ns) {
  const JsonView own = manifest.object.metadata()["namespace"];
  if (!own.present() || own.json() == "") {
    place(manifest.object.json(), {"metadata", "namespace"}) = ns.empty() ? "default" : ns;
  } else if (!ns.empty() && own.text() != ns) {
    return manifest.locate(fail(Code::kInvalid,
                                "metadata.namespace: {} is in {}, not in {} as --namespace says",
                                quote(manifest.object.name()), to_json(own.json()), quote(ns)));
  }
  return {};
}

Result<> add_text(Manifests& manifests, std::string_view text, const std::string& source) {
  Result<Documents> documents = read_documents(text);
  if (!documents) return documents.error().within(source);
  for (const std::string& warning : documents->warnings) {
    manifests.warnings.push_back(fmt::format("{}: {}", source, warning));
  }
  for (auto& [value, lines] : documents->all) {
    TRY(add_manifest(manifests, {source, std::move(lines), nullptr, Object(std::move(value))}));
  }
  return {};
}

}  // namespace

Error Manifest::locate(const Error& error) const {
  // The object's name, which comes first, might be that of a field.
  std::string_view cause = error.message;
  if (const size_t at = cause.find(" is refused: "); at != std::string_view::npos) {
    cause.remove_prefix(at);
  }
  return error.within(fmt::format("{}: line {}", source, lines.line_named_in(cause)));
}

Result<Manifests> parse_manifests(std::string_view text, const std::string& source) {
  Manifests manifests;
  TRY(add_text(manifests, text, source));
  return manifests;
}

Result<Manifests> read_manifests(const std::vector<std::string>& paths, bool recursive,
                                 const std::string& ns) {
  std::vector<Path> files;
  for (const std::string& pattern : paths) {
    if (pattern.starts_with("http://") || pattern.starts_with("https://")) {
      return fail(Code::kUnsupported, "{}: a URL is not read: use curl and -f -", pattern);
    }
    for (const Path& path : paths_matching(pattern)) TRY(add_files(files, path, recursive));
  }
  Manifests manifests;
  for (const Path& file : files) {
    TRY_ASSIGN(const std::string text, file == "-" ? read_all(STDIN_FILENO, kMostManifestBytes)
                                                   : read_file(file, kMostManifestBytes));
    TRY(add_text(manifests, text, file == "-" ? "stdin" : file.native()));
  }
  if (manifests.all.empty() && !manifests.has_namespaces) {
    return fail(Code::kInvalid, "there are no objects in {}", join(paths, ", "));
  }
  std::vector<Manifest> claims;  // Last, since one that comes before its pool fails for good.
  for (Manifest& manifest : std::exchange(manifests.all, {})) {
    TRY(settle_namespace(manifest, ns));
    (manifest.kind->name == "SandboxClaim" ? claims : manifests.all).push_back(std::move(manifest));
  }
  std::ranges::move(claims, std::back_inserter(manifests.all));
  return manifests;
}

}  // namespace sandbar::cli

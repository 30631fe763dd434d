#include "cli/manifests.h"

#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/file.h"
#include "objects/yaml.h"

namespace sandbar::cli {
namespace {

constexpr size_t kMostManifestBytes = size_t{16} << 20U;

Result<> add_manifest(std::vector<Manifest>& manifests, const Json& document,
                      const std::string& source) {
  if (!document.is_object()) {
    return fail(Code::kInvalid, "a document must be a mapping with apiVersion and kind, not {}",
                quote(to_json(document), 60));
  }
  Object object(document);
  if (object["kind"].text().ends_with("List") && object["items"].json().is_array()) {
    for (const Json& item : object["items"].items()) TRY(add_manifest(manifests, item, source));
    return {};
  }
  // Namespaces exist by being named.
  if (object["apiVersion"].text() == "v1" && object["kind"].text() == "Namespace") return {};
  TRY_ASSIGN(const Kind* kind, kinds::of(object));
  manifests.push_back({source, kind, std::move(object)});
  return {};
}

// Windows' shells write UTF-16, with its mark.
Result<std::string> from_utf16(std::string input) {
  const std::unique_ptr<void, decltype(&::iconv_close)> converter(::iconv_open("UTF-8", "UTF-16"),
                                                                  ::iconv_close);
  std::string output(input.size() * 2, '\0');
  char* from = input.data();
  char* to = output.data();
  size_t unread = input.size();
  size_t room = output.size();
  if (::iconv(converter.get(), &from, &unread, &to, &room) != 0) return os_fail("read UTF-16");
  output.resize(output.size() - room);
  return output;
}

Result<std::vector<Json>> parse_documents(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    TRY_ASSIGN(const std::string converted, from_utf16(std::string(text)));
    return parse_documents(converted);
  }
  // JSON first: its escapes for characters past U+FFFF are not YAML's.
  if (auto whole = parse_json(text)) return std::vector<Json>(1, *whole);
  return parse_yaml(text);
}

Result<std::set<Path>> files_at(const Path& path) {
  std::error_code error;
  if (path == "-" || !std::filesystem::is_directory(path, error)) return std::set<Path>{path};
  std::set<Path> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const Path ending = entry.path().extension();
    if (ending == ".yaml" || ending == ".yml" || ending == ".json") files.insert(entry.path());
  }
  if (error) return from_errno(error.value(), "read folder " + path.native());
  return files;
}

Result<> settle_namespace(Manifest& manifest, const std::string& ns) {
  const JsonView own = manifest.object.metadata()["namespace"];
  if (!own.present() || own.json() == "") {
    place(manifest.object.json(), {"metadata", "namespace"}) = ns.empty() ? "default" : ns;
  } else if (!ns.empty() && own.text() != ns) {
    return fail(Code::kInvalid, "{}: {} is in namespace {}, not in {} as --namespace says",
                manifest.source, quote(manifest.object.name()), to_json(own.json()), quote(ns));
  }
  return {};
}

}  // namespace

Result<std::vector<Manifest>> parse_manifests(std::string_view text, const std::string& source) {
  const auto documents = parse_documents(text);
  if (!documents) return documents.error().within(source);
  std::vector<Manifest> manifests;
  for (const Json& document : *documents) {
    if (auto added = add_manifest(manifests, document, source); !added) {
      return added.error().within(source);
    }
  }
  return manifests;
}

Result<std::vector<Manifest>> read_manifests(const std::vector<std::string>& paths,
                                             const std::string& ns) {
  std::vector<Manifest> all;
  std::vector<Manifest> claims;  // Last, since one that comes before its pool fails for good.
  for (const std::string& path : paths) {
    TRY_ASSIGN(const std::set<Path> files, files_at(path));
    for (const Path& file : files) {
      TRY_ASSIGN(const std::string text, file == "-" ? read_all(STDIN_FILENO, kMostManifestBytes)
                                                     : read_file(file, kMostManifestBytes));
      TRY_ASSIGN(auto manifests, parse_manifests(text, file == "-" ? "stdin" : file.native()));
      for (Manifest& manifest : manifests) {
        TRY(settle_namespace(manifest, ns));
        (manifest.kind->name == "SandboxClaim" ? claims : all).push_back(std::move(manifest));
      }
    }
  }
  std::ranges::move(claims, std::back_inserter(all));
  if (all.empty()) return fail(Code::kInvalid, "there are no objects in {}", join(paths, ", "));
  return all;
}

}  // namespace sandbar::cli

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "objects/documents.h"
#include "objects/kinds.h"

namespace sandbar::cli {

struct Manifest {
  std::string source;  // The file, for messages.
  Lines lines;
  const Kind* kind = nullptr;
  Object object;

  // With the file, and the line of the field that the error names.
  [[nodiscard]] Error locate(const Error& error) const;
};

struct Manifests {
  std::vector<Manifest> all;
  std::vector<std::string> warnings;
  bool has_namespaces = false;  // Those exist by being named, and so are not among `all`.
};

// The objects in YAML or JSON text, with Lists opened.
Result<Manifests> parse_manifests(std::string_view text, const std::string& source);

// From files, patterns, folders (their .yaml, .yml and .json files) and "-" for standard input.
// Objects that name no namespace get `ns`, or "default" if that is empty. One that names another is
// refused.
Result<Manifests> read_manifests(const std::vector<std::string>& paths, bool recursive,
                                 const std::string& ns);

}  // namespace sandbar::cli

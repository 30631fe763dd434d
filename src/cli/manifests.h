#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "objects/kinds.h"

namespace sandbar::cli {

struct Manifest {
  std::string source;  // The file, for messages.
  const Kind* kind = nullptr;
  Object object;
};

// The objects in YAML or JSON text, with Lists opened.
Result<std::vector<Manifest>> parse_manifests(std::string_view text, const std::string& source);

// From files, folders (their .yaml, .yml and .json files) and "-" for standard input. Objects that
// name no namespace get `ns`, or "default" if that is empty. One that names another is refused.
Result<std::vector<Manifest>> read_manifests(const std::vector<std::string>& paths,
                                             const std::string& ns);

}  // namespace sandbar::cli

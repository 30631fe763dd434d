#include "manager/embedded_files.h"

#include <map>

namespace sandbar::manager {

std::optional<std::string_view> embedded_file(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kFiles{
#include "embedded_files.inc"
  };
  const auto found = kFiles.find(name);
  return found == kFiles.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace sandbar::manager

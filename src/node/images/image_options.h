#pragma once

#include <map>
#include <optional>

#include "node/registry/options.h"

namespace sandbar::node {

struct ImageOptions {
  registry::Options registries;
  std::optional<uint64_t> budget;  // Bytes of pulled images. Half the disk, without it.
  // Images by name, each imported when a server first needs it.
  std::map<std::string, Path> archives;
};

}  // namespace sandbar::node

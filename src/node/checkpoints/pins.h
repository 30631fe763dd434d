#pragma once

#include <set>
#include <string>

#include "base/file.h"

// What checkpoints and pods rest on, as their records on disk have it. All of these block.
namespace sandbar::node {

// In a pod's home: the checkpoint that it was started from, and what each container runs on.
inline constexpr const char* kOriginFile = "origin.checkpoint";
inline constexpr const char* kRootExtension = ".root";

struct Pins {
  std::set<std::string> parts;
  std::set<std::string> image_layers;
  bool complete = true;  // Not if a checkpoint's record cannot be read.
};

Pins read_pins(const Path& data_dir);

// The names, in images/layers, of the layers that must not be removed.
Result<std::set<std::string>> pinned_image_layers(const Path& data_dir);

}  // namespace sandbar::node

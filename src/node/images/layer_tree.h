#pragma once

#include <sys/stat.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"

// Paths inside a layer, and overlayfs' marks. Nothing here follows a symbolic link.
namespace sandbar::node::images {

// The steps from a layer's root: none is empty, "." or "..".
using Steps = std::vector<std::string>;
using StepSpan = std::span<const std::string>;

// An absolute name starts at the layer's root. A name with ".." in it is refused.
Result<Steps> steps_of(std::string_view name);

Result<Fd> open_folder(int parent, const std::string& name);
Result<Fd> open_folder(int root, StepSpan steps);
std::optional<struct stat> stat_entry(int parent, const std::string& name);

// A whiteout hides the lower layers' entry of its name; an opaque folder hides all of theirs.
bool is_whiteout(const struct stat& status);
Result<> make_whiteout(int parent, const std::string& name);
bool is_opaque(int folder);
Result<> make_opaque(int folder);
// For a folder that has entries already. Overlayfs would list the whiteouts that are left in it.
Result<> make_tree_opaque(int folder);

// What overlayfs would show at `steps` if it stacked `layers`, lowest first.
std::optional<struct stat> stat_in_stack(std::span<const Path> layers, StepSpan steps);
// Where the folder `steps` is, once the symbolic links that the stack shows are read as its
// container would read them. None leads above the root. What is missing is taken for a folder.
Result<Steps> resolve_in_stack(std::span<const Path> layers, StepSpan steps);

}  // namespace sandbar::node::images

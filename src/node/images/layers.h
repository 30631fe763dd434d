#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "node/images/image_store.h"
#include "node/images/manifest.h"

// The folders layers/<chain id>, as imports and pulls both make them. All of these block.
namespace sandbar::node::images {

// Makes the folder of images, if need be.
Result<Fd> open_images(const Path& folder);
// The same, and waits until neither an import nor a collection is under way.
Result<Fd> lock_images(const Path& folder);

// A layer's form depends on those below it, and overlayfs refuses one folder twice. So its name
// covers that of the one `below`, which is empty for the first.
std::string layer_name(std::string_view below, std::string_view diff_id);
std::vector<std::string> names_of(std::span<const Path> layers);

// Unpacks to the new folder `root`, checks both digests, and notes the size.
Result<> make_layer(Source stored, const LayerBlob& blob, const Path& root,
                    std::span<const Path> lower, const ImageLimits& limits);
// What it takes on the disk. Releases that removed no layers noted no size.
std::optional<uint64_t> layer_size(const Path& root);

// Adds a layer to those that a mount would stack.
Result<> stack_layer(std::vector<Path>& stack, const Path& root);

// Syncs layers in `drafts`, and moves them into place. One that is there already is left behind.
Result<> publish_layers(const Path& folder, const Path& drafts, std::span<const std::string> names);

Result<> sync_folder(const Path& path);

}  // namespace sandbar::node::images

#include "node/checkpoints/pins.h"

#include "node/checkpoints/checkpoint_store.h"
#include "node/kernel/tree.h"
#include "node/pods/home_folder.h"

namespace sandbar::node {
namespace {

Result<> add_pins(const Path& record, Pins& pins) {
  const auto text = read_file(record);
  if (text.failed_with(Code::kNotFound)) return {};
  TRY(text);
  TRY_ASSIGN(const Checkpoint checkpoint, decode_checkpoint(*text, {}));
  for (const Part& part : checkpoint.parts()) pins.parts.insert(part.name);
  for (const auto& [name, root] : checkpoint.roots) {
    pins.image_layers.insert(root.image.layers.begin(), root.image.layers.end());
  }
  return {};
}

}  // namespace

// A checkpoint's pins pass to a pod and a pod's to a checkpoint, so the names are read twice.
Pins read_pins(const Path& data_dir) {
  Pins pins;
  std::set<std::string> seen;
  const auto names_in = [&pins](const Path& folder) {
    auto names = read_folder(folder);
    if (!names && names.error().os_error != ENOTDIR) pins.complete = false;
    return names ? std::move(*names) : std::vector<std::string>();
  };
  const auto add_names = [&, names = CheckpointStore::names_folder(data_dir)] {
    for (const std::string& id : names_in(names)) {
      if (!check_checkpoint_id(id) || !seen.insert(id).second) continue;
      if (!add_pins(names / id, pins)) pins.complete = false;
    }
  };
  add_names();
  const Path homes = NodeDir(data_dir).pods();
  for (const std::string& home : names_in(homes)) {
    for (const std::string& file : names_in(homes / home)) {
      if (file != kOriginFile && !file.ends_with(kRootExtension)) continue;
      // One that a power cut has left in pieces serves no pod.
      const Result<> added = add_pins(homes / home / file, pins);
      if (!added && !added.failed_with(Code::kInvalid)) pins.complete = false;
    }
  }
  add_names();
  return pins;
}

Result<std::set<std::string>> pinned_image_layers(const Path& data_dir) {
  Pins pins = read_pins(data_dir);
  if (pins.complete) return std::move(pins.image_layers);
  return fail(Code::kInvalid,
              "the record of a checkpoint cannot be read: if it is damaged or too new, remove it");
}

}  // namespace sandbar::node

#pragma once

#include <optional>
#include <string>

#include "controllers/kruise/checkpoints.h"
#include "store/index.h"

namespace sandbar::manager {

// A build's state after some of its steps.
struct Layer {
  // What the keys of the steps after it derive from. It is new each time that steps are run, so
  // nothing is ever reused on top of other files than it was made on.
  std::string id;
  std::string checkpoint;  // Empty for the bare image.
  std::string image;       // By digest, where its tag could move under the checkpoint.
  Json context;            // Of template_protocol.
};

// For a step's key, or anything else that must fit in a label.
std::string layer_key(const Json& inputs);

// Each team's cache of steps: filesystem Checkpoints in its namespace, labelled with their keys.
class LayerCache {
 public:
  static constexpr Duration kKeptFor = std::chrono::days(7);
  static constexpr size_t kMostOfATeam = 512;
  static constexpr Duration kSaveTime = 30min;

  explicit LayerCache(const Context& context);

  kruise::CheckpointClient& checkpoints() { return checkpoints_; }
  // The newest, which then counts as used. With `made_by`, only one that this build has made.
  Task<std::optional<Layer>> find(std::string team, std::string key, std::string made_by);
  // Completes `layer` with the files that the sandbox has now.
  Task<Result<Layer>> save(ObjectPtr sandbox, std::string key, std::string build_id, Layer layer);
  // Removes those that are too old, or too many.
  Task<Result<>> trim();

 private:
  Context context_;
  kruise::CheckpointClient checkpoints_;
  Index by_key_;
};

}  // namespace sandbar::manager

#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "node/checkpoints/checkpoint.h"
#include "node/checkpoints/tree_sum.h"

namespace sandbar::node {

// The checkpoints of one data folder. Its calls block, and any thread of one process may make them.
class CheckpointStore {
 public:
  // A folder in which parts are made. collect() removes it once nobody holds it.
  using Draft = std::shared_ptr<const Path>;

  explicit CheckpointStore(Path data_dir) : data_dir_(std::move(data_dir)) {}

  static Path names_folder(const Path& data_dir) { return data_dir / "checkpoints/names"; }
  [[nodiscard]] Path path_of(const Part& part) const { return top() / "parts" / part.name; }
  [[nodiscard]] bool has(std::string_view id) const;
  [[nodiscard]] std::vector<std::string> list() const;
  // Any record, a pod's too, with no check of what it names.
  [[nodiscard]] Result<Checkpoint> read(const Path& record) const;

  // Checks that it is whole. Its parts stay for as long as it is held, even if it is removed.
  Result<CheckpointPtr> open(std::string_view id);
  Result<CheckpointPtr> open_record(const Path& record);
  Result<> check(const Part& part);

  Result<Draft> begin(std::string_view name);
  // Sums and syncs a folder of a draft, which gives the part its name.
  Result<Part> seal(const Path& folder);
  // Moves the sealed parts into place, and then gives the checkpoint its name.
  Result<> publish(const Checkpoint& checkpoint, const Draft& draft);

  // That there is none is success. Its parts are left to collect().
  Result<> remove(std::string_view id);
  // Removes drafts and parts that no checkpoint, pod or holder needs.
  Result<> collect();

 private:
  struct Checked {
    TreeSum stamp;
    std::chrono::steady_clock::time_point when;
  };

  [[nodiscard]] Path top() const { return data_dir_ / "checkpoints"; }
  Result<std::vector<Path>> find_garbage();

  Path data_dir_;
  std::mutex collecting_;
  // Held while a part passes from one keeper to another, and while collect() looks for keepers.
  std::mutex keeping_;
  std::vector<std::weak_ptr<const Checkpoint>> held_;
  std::vector<std::weak_ptr<const Path>> drafts_;
  std::mutex checking_;
  std::map<std::string, Checked> checked_;
};

}  // namespace sandbar::node

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "objects/opensandbox.h"
#include "plan/slots.h"

namespace sandbar::opensandbox {

// A batch's answer to its pool's ledger. It is written together with the batch's list of pods.
struct Receipt {
  std::string pool;
  int64_t moves = 0;  // From one pool to another. After each it is a new holder.
  std::string epoch;
  uint64_t serial = 0;

  [[nodiscard]] std::string text(const Object& batch) const;
  bool operator==(const Receipt&) const = default;
};

// One version of a batch, read once.
class BatchView {
 public:
  // `earlier` is the last view of the same batch, if there was one.
  BatchView(ObjectPtr batch, const BatchView* earlier);
  BatchView(const BatchView&) = delete;
  BatchView& operator=(const BatchView&) = delete;

  // How many indexes should have a pod. None while it is deleted or paused, or leaves its pool.
  [[nodiscard]] size_t wanted() const;
  [[nodiscard]] bool is_moving() const;
  // Whether it names the pod, and has not said that it is released.
  [[nodiscard]] bool lists(std::string_view pod) const { return listed_.contains(pod); }
  [[nodiscard]] bool has_read(const plan::Ledger& ledger) const;
  [[nodiscard]] plan::Standing standing_of(const plan::Grant& grant,
                                           const plan::Ledger& ledger) const;
  // Pods that it had before it met this ledger, and that the ledger has yet to learn of.
  [[nodiscard]] std::vector<std::string> unadopted(const plan::Ledger& ledger) const;
  // How many more pods `source` should grant it.
  [[nodiscard]] int64_t need(const Object& source, const plan::Ledger& ledger) const;

  ObjectPtr object;
  uint64_t arrival = 0;  // Its first version that was seen. It orders batches made in one second.
  Result<> spec_check;
  Result<> annotations_check;
  Allocation allocation;  // If the annotations are malformed, every name that can be made out.
  std::optional<Receipt> receipt;
  std::string holder;  // What its pool's ledger calls it.
  Key pool;            // The one that it has pods from, else the one it asks. No name if unpooled.

 private:
  Result<> read_annotations();

  std::unordered_set<std::string_view> listed_;
  bool is_stored_ = false;
};

using BatchViewPtr = std::shared_ptr<const BatchView>;

}  // namespace sandbar::opensandbox

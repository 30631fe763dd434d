#pragma once

#include "controllers/opensandbox/batch_pause.h"
#include "controllers/opensandbox/batch_status.h"

namespace sandbar::opensandbox {

// The writer of a batch. A pooled one is delivered by two writes, whatever its size: its
// annotations, then its status.
class BatchController {
 public:
  BatchController(const Context& context, Books& books, Keeper& keeper)
      : context_(context), books_(books), board_(context, books), pauser_(context, books, keeper) {}

  Task<Result<>> reconcile(Key key);

 private:
  // One look at a batch, and what is to be written.
  struct Look {
    BatchViewPtr view;
    ObjectPtr batch;  // As last written.
    Findings findings;
    Allocation allocation;
    std::optional<Receipt> receipt;
    bool owes_pool = false;  // It has pods of a pool that are not yet recycled.
    bool ends_here = false;  // Something else must happen first, and will wake it.
    Result<> outcome;        // A failure that is shown in the status, and then tried again.
  };

  Task<Result<>> attend(Look& look);
  Task<Result<>> choose_pool(Look& look);
  Task<Result<>> report_losses(Look& look);
  Task<Result<>> write_metadata(Look& look);
  Task<Result<>> write_status(Look& look, Json status);

  // In pooled_batch.cc.
  Task<Result<>> attend_pooled(Look& look);
  Task<Result<>> attend_poolless(Look& look);
  // In unpooled_batch.cc.
  Task<Result<>> attend_unpooled(Look& look);
  Task<Result<>> find_own_pods(Look& look, std::set<size_t>& missing);
  Task<Result<>> remove_own_pods(Look& look, std::vector<ObjectPtr> pods);
  Task<Result<>> create_own_pod(ObjectPtr batch, size_t index);

  Context context_;
  Books& books_;
  TaskBoard board_;
  BatchPauser pauser_;
};

}  // namespace sandbar::opensandbox

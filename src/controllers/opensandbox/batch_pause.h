#pragma once

#include "controllers/keeper.h"
#include "controllers/opensandbox/books.h"

namespace sandbar::opensandbox {

// The pod of a batch that has just one. Null if there is none.
ObjectPtr only_pod_of(const Books& books, const BatchView& view);

// Gives a batch's next status the record, and the phase and conditions that follow from it.
void show_pause(Json& status, const Object& batch, const PauseRecord& record, Time now);

// A batch's `pause`. Its pod's files go to a checkpoint, which its template then starts from, so
// the batch makes and gives up pods as it always does.
class BatchPauser {
 public:
  BatchPauser(const Context& context, Books& books, Keeper& keeper)
      : context_(context), books_(books), keeper_(keeper) {}

  static bool concerns(const Object& batch);
  // Gives whether the look must end here, as it must after any write to the batch.
  Task<Result<bool>> step(BatchViewPtr view);

 private:
  Task<Result<bool>> resume_upstreams(ObjectPtr batch);
  Task<Result<bool>> write_record(ObjectPtr batch, PauseRecord record);
  // What to make its next pod from.
  [[nodiscard]] Json template_for(const BatchView& view, const Object& pod) const;

  Context context_;
  Books& books_;
  Keeper& keeper_;
};

}  // namespace sandbar::opensandbox

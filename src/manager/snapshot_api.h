#pragma once

#include "controllers/kruise/checkpoints.h"
#include "controllers/kruise/directory.h"
#include "manager/router.h"
#include "manager/template_catalog.h"

namespace sandbar::manager {

// A snapshot is a Checkpoint. E2B's is also a build of a template, which is what names and keeps
// it. OpenKruise's goes by the checkpoint's id.
class SnapshotApi {
 public:
  SnapshotApi(const Context& context, kruise::Directory& directory, Router& router);

 private:
  Task<Reply> create(Request& request);
  Task<Reply> list(Request& request);
  Task<Reply> remove(Request& request);

  // Gives the snapshot's view.
  Task<Result<Json>> publish(ObjectPtr sandbox, ObjectPtr checkpoint, TemplateName name);
  // The asker's own that goes by the id in the request's path. Null if there is none.
  [[nodiscard]] ObjectPtr find_by_id(const Request& request) const;

  Context context_;
  kruise::Directory& directory_;
  kruise::CheckpointClient checkpoints_;
  Index by_id_;
  TemplateCatalog catalog_;
};

}  // namespace sandbar::manager

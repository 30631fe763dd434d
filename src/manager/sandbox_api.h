#pragma once

#include "controllers/kruise/directory.h"
#include "manager/create_api.h"
#include "manager/list_api.h"
#include "manager/pause_api.h"
#include "manager/template_api.h"
#include "manager/volume_api.h"

namespace sandbar::manager {

// E2B's API over the kruise kinds, and /health. `options` must outlive it.
class SandboxApi {
 public:
  SandboxApi(const Context& context, const Options& options, kruise::Directory& directory,
             kruise::Allocator& allocator, const RoomCheck& has_room, Router& router);

 private:
  Task<Reply> health(Request& request);
  Task<Reply> get(Request& request);
  Task<Reply> kill(int tries, Request& request);
  Task<Reply> connect(bool v2, Request& request);
  Task<Reply> set_timeout(Request& request);
  Task<Reply> refresh(Request& request);
  Task<Reply> describe_browser(Request& request);

  Task<Result<ObjectPtr>> find_running(const Request& request);
  Task<Result<ObjectPtr>> move_deadline(Request& request, std::optional<Duration> fallback,
                                        bool may_shorten);

  Context context_;
  const Options& options_;
  kruise::Directory& directory_;
  RoomCheck has_room_;
  Cache& sandboxes_;
  SandboxViews views_;
  ListApi lists_;
  PauseApi pauses_;
  Templates templates_;
  CreateApi creates_;
  VolumeApi volume_api_;
  TemplateApi template_api_;
};

}  // namespace sandbar::manager

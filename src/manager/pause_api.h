#pragma once

#include "controllers/kruise/directory.h"
#include "controllers/kruise/pause_client.h"
#include "manager/sandbox_view.h"

namespace sandbar::manager {

// Pause, resume, and how long a paused sandbox is kept.
class PauseApi {
 public:
  PauseApi(const Context& context, const Options& options, kruise::Directory& directory,
           Router& router);

  // Connect's answer for a sandbox that is not running. `fallback` serves for an absent timeout.
  Task<Reply> connect(Request& request, std::optional<Duration> fallback);

 private:
  Task<Reply> pause(Request& request);
  Task<Reply> resume(Request& request);
  Task<Reply> set_retention(Request& request);

  // One that is running or paused.
  Task<Result<ObjectPtr>> find_alive(const Request& request);
  Task<Result<ObjectPtr>> wake(const Request& request, ObjectPtr sandbox,
                               std::optional<Duration> fallback);
  [[nodiscard]] net::Response woken(const Request& request, const Object& before,
                                    const Object& after) const;

  Context context_;
  const Options& options_;
  kruise::Directory& directory_;
  SandboxViews views_;
  kruise::PauseClient client_;
};

}  // namespace sandbar::manager

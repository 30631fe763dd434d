#pragma once

#include <limits>

#include "controllers/agent_commands.h"
#include "manager/builds/log.h"
#include "manager/builds/site.h"

namespace sandbar::manager {

// The sandbox in which a build's steps run. It is as hostile as any. The build's time limit bounds
// every wait.
class Workshop {
 public:
  static constexpr Duration kOpeningTime = 30min;  // With the pull of its image.
  static constexpr size_t kMostContextBytes = size_t{64} << 10U;

  Workshop(BuildSite& site, const BuildRecord& record, BuildLog& log)
      : site_(site), record_(record), log_(log) {}

  // Null unless it is open.
  [[nodiscard]] const ObjectPtr& sandbox() const { return sandbox_; }
  // Of template_protocol, as the steps so far have left it.
  [[nodiscard]] const Json& context() const { return context_; }

  // In place of any that is open.
  Task<Result<>> open(Json blueprint, Json context);
  // The image by its digest, if its registry gave one.
  Task<Result<std::string>> pinned_image();
  Task<Result<>> prepare_image();
  Task<Result<>> carry_out(const BuildStep& step);
  // Runs a start command, and waits until its ready command succeeds.
  Task<Result<>> start(Json start);

 private:
  Task<Result<ObjectPtr>> relay_progress();
  Task<Result<>> take_context();
  // The error is what went wrong, and then the end of the output.
  Task<Result<>> run(AgentCommand command);
  Task<Result<>> run_script(std::vector<std::string> words);
  Task<Result<>> copy(const BuildStep& step);
  Task<Result<>> set_variables(const BuildStep& step);
  Task<Result<>> set_workdir(const BuildStep& step);
  Task<Result<>> set_user(const BuildStep& step);
  [[nodiscard]] Result<std::string> expand(std::string_view text) const;

  BuildSite& site_;
  const BuildRecord& record_;
  BuildLog& log_;
  Subscription place_;
  ObjectPtr sandbox_;
  PodAddress address_;
  std::string token_;
  Json context_;
  StringMap environment_;
};

// Removes the sandboxes of that build, but for those of a later attempt: a replica may be yet to
// learn that it was taken over.
Task<Result<>> close_workshops(BuildSite& site, std::string build_id,
                               int64_t last_attempt = std::numeric_limits<int64_t>::max());

}  // namespace sandbar::manager

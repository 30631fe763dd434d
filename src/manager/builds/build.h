#pragma once

#include <span>

#include "manager/builds/foundation.h"
#include "manager/builds/workshop.h"

namespace sandbar::manager {

// One attempt at a build. It may be cancelled anywhere: all that it leaves is cached steps and a
// workshop, and the next attempt goes on from those steps.
class Build {
 public:
  Build(BuildSite& site, const BuildRecord& record, BuildLog& log)
      : site_(site), record_(record), log_(log), workshop_(site, record, log) {}

  // What is to be published. After a failure, the log's step is the one that failed.
  Task<Result<Publication>> run();
  [[nodiscard]] std::vector<std::string> logins() const {
    return build_logins_in(foundation_.blueprint);
  }

 private:
  Task<Result<>> prepare_image();
  Task<Result<>> run_steps(size_t first, std::span<const BuildStep> steps);
  Task<bool> reuse(std::string key, bool forced);
  Task<Result<>> save(std::string key);
  Task<Result<Publication>> finalize();
  // Gives the checkpoint in which the start command is running, or none.
  Task<Result<std::string>> try_start(Json start);
  [[nodiscard]] ObjectPtr find_tried(std::string_view key) const;

  BuildSite& site_;
  const BuildRecord& record_;
  BuildLog& log_;
  Workshop workshop_;
  Recipe recipe_;
  Foundation foundation_;
  Layer top_;
};

}  // namespace sandbar::manager

#pragma once

#include "controllers/kruise/directory.h"
#include "manager/router.h"

namespace sandbar::manager {

// Sandboxes' metrics and logs. Each agent keeps its own, and is asked only when a client asks.
class HistoryApi {
 public:
  static constexpr size_t kMostSandboxesAsked = 100;
  static constexpr Duration kReportTime = 5s;
  // Both are shared among teams. An agent may dawdle over each, and a report may take 1 MiB.
  static constexpr size_t kMostReportsAtOnce = 256;
  static constexpr size_t kMostSamplesAtOnce = 2'000;

  HistoryApi(const Context& context, kruise::Directory& directory, Router& router);

 private:
  Task<Reply> metrics(Request& request);
  Task<Reply> latest_metrics(Request& request);
  Task<Reply> logs(bool v2, Request& request);

  Task<Result<ObjectPtr>> find_live(const Request& request);
  // Null if the sandbox is paused, since nothing in it runs.
  Task<Result<Json>> ask_agent(ObjectPtr sandbox, std::string target);
  Task<> add_latest(const Request& request, std::string id, JsonObject& metrics, Signal& done);

  Context context_;
  kruise::Directory& directory_;
  Shares reports_{kMostReportsAtOnce, "requests for metrics and logs"};
  Shares samples_{kMostSamplesAtOnce, "sandboxes being asked for a sample"};
};

}  // namespace sandbar::manager

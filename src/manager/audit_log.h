#pragma once

#include <functional>
#include <string>
#include <unordered_set>

#include "manager/router.h"
#include "store/quiet_log.h"

namespace sandbar::manager {

// Who made, reached and removed what, as a line of JSON each. A line holds no secret: no body, no
// query and no header that carries one. For its executor's thread alone.
class AuditLog {
 public:
  using Sink = std::function<Result<>(std::string_view line)>;

  // What only repeats a line is left out for the rest of this time, or until so many lines differ.
  static constexpr Duration kRepeatTime = 1min;
  static constexpr size_t kMostRemembered = 100'000;
  static constexpr size_t kLongestText = 512;
  static constexpr size_t kMostSubjects = 100;

  AuditLog(Executor& executor, Sink sink);

  void note_request(const Request& request, const Answered& answered);
  // `credential` names what the port asks for.
  void note_traffic(const net::RequestHead& request, std::string_view sandbox, uint16_t port,
                    std::string_view credential, bool allowed);
  // Notes the end of each sandbox that had an owner, whatever ended it.
  void follow_ends(Cache& sandboxes);

 private:
  bool is_repeat(std::string gist);
  void write(std::string_view event, const JsonObject& fields);

  Executor& executor_;
  Sink sink_;
  std::unordered_set<std::string> recent_;
  Time recent_until_;
  QuietLog failures_;
  metrics::Counter lost_{"sandbar_audit_lost_total", "Audit records that could not be written"};
  Subscription listening_;
};

}  // namespace sandbar::manager

#include "manager/audit_log.h"

#include "base/envd.h"
#include "objects/kruise.h"
#include "objects/sharing.h"

namespace sandbar::manager {
namespace {

std::string_view audit_text(std::string_view text) {
  return text.substr(0, AuditLog::kLongestText);
}

void add_forwarder(JsonObject& fields, const net::RequestHead& request) {
  const std::string_view chain = request.headers.get("X-Forwarded-For");
  if (!chain.empty()) fields["forwardedFor"] = audit_text(chain);
}

bool has_live_owner(const Object& sandbox) {
  return !kruise::is_pooled(sandbox) && !is_internal(sandbox) &&
         kruise::state_of(sandbox, Time::min()) != kruise::State::kDead;
}

std::string_view cause_of_end(const Object& sandbox, Time now) {
  if (kruise::is_finished(sandbox)) return "exited";
  const Time deadline = time_of(sandbox.spec()["shutdownTime"]).value_or(Time::max());
  return deadline <= now ? "deadline" : "deleted";
}

}  // namespace

AuditLog::AuditLog(Executor& executor, Sink sink)
    : executor_(executor), sink_(std::move(sink)), failures_(executor) {}

void AuditLog::note_request(const Request& request, const Answered& answered) {
  const net::RequestHead& head = request.head();
  const Principal& asker = request.principal;
  const std::string_view path = audit_text(head.path());
  if (asker.key_id.empty() && answered.status >= 400) {
    // Anyone can send these, with any path, and must not be able to flush the log with them.
    if (is_repeat(fmt::format("stranger {} {}", answered.route, answered.status))) return;
  } else if (head.method == "GET" || head.method == "HEAD") {
    const bool names_a_thing = !asker.key_id.empty() && !request.arguments.empty();
    if (!names_a_thing && answered.status != 403) return;
    if (is_repeat(fmt::format("read {} {} {}", asker.key_id, answered.status, path))) return;
  }
  JsonObject fields;
  if (!asker.key_id.empty()) {
    fields["key"] = audit_text(asker.key_id);
    fields["team"] = asker.admin ? kAdminTeam : std::string_view(asker.team);
  }
  fields["method"] = audit_text(head.method);
  fields["path"] = path;
  if (answered.status != 0) fields["status"] = answered.status;
  JsonArray subjects;
  for (const std::string& subject : request.subjects) {
    if (subjects.size() < kMostSubjects) subjects.emplace_back(audit_text(subject));
  }
  if (!subjects.empty()) fields["subjects"] = std::move(subjects);
  add_forwarder(fields, head);
  write("request", fields);
}

void AuditLog::note_traffic(const net::RequestHead& request, std::string_view sandbox,
                            uint16_t port, std::string_view credential, bool allowed) {
  // Not by each port, or a scan of them would flush the log.
  const bool agent = port == envd::kPort;
  if (is_repeat(fmt::format("traffic {} {} {} {}", sandbox, agent, credential, allowed))) return;
  JsonObject fields{
      {"sandbox", sandbox}, {"port", port}, {"credential", credential}, {"allowed", allowed}};
  add_forwarder(fields, request);
  write("traffic", fields);
}

void AuditLog::follow_ends(Cache& sandboxes) {
  listening_ = sandboxes.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (!before || !has_live_owner(*before) || (after && has_live_owner(*after))) return;
    const JsonObject fields{{"sandbox", kruise::id_of(*before)},
                            {"team", before->ns()},
                            {"cause", cause_of_end(after ? *after : *before, executor_.now())}};
    write("end", fields);
  });
}

bool AuditLog::is_repeat(std::string gist) {
  if (executor_.now() >= recent_until_ || recent_.size() >= kMostRemembered) {
    recent_.clear();
    recent_until_ = executor_.now() + kRepeatTime;
  }
  return !recent_.insert(std::move(gist)).second;
}

void AuditLog::write(std::string_view event, const JsonObject& fields) {
  JsonObject record{{"time", format_time(executor_.now(), 3)}, {"audit", event}};
  record.insert(fields.begin(), fields.end());
  if (const Result<> written = sink_(to_json(record) + "\n"); !written) {
    lost_.add();
    failures_.warn("audit", "an audit record was lost: " + written.error().message);
  }
}

}  // namespace sandbar::manager

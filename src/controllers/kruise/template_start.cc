#include "controllers/kruise/template_start.h"

#include "base/template_protocol.h"
#include "controllers/agent_commands.h"
#include "controllers/restore.h"
#include "objects/kruise.h"

namespace sandbar::kruise {
namespace {

constexpr std::string_view kTemplateCondition = "sandbar.dev/TemplateStarted";
// The Sandbox's other business waits as long.
constexpr Duration kTemplateWait = 10s;
constexpr size_t kLongestStartMessage = 1200;

}  // namespace

Task<Readiness> start_template(Context context, ObjectPtr sandbox, ObjectPtr pod,
                               PodAddress address, Json& status) {
  // A member that was borrowed from a pool has it in its spec before its pod does.
  const std::string defaults(
      sandbox->spec()["template"]["metadata"]["annotations"][template_protocol::kAnnotation].text(
          pod->annotation(template_protocol::kAnnotation)));
  Readiness readiness{.ready = true};
  if (defaults.empty()) co_return readiness;
  const std::string run =
      fmt::format("pod {}, restart {}, defaults {}", pod->uid(),
                  agent_status_of(*pod)["restartCount"].integer(), revision_of(Json(defaults)));
  if (find_condition(status, kTemplateCondition)["message"].text() == run) co_return readiness;

  const Result<Json> answer =
      co_await tell_template(context, std::move(address), defaults, kTemplateWait);
  const JsonView said = answer ? JsonView(*answer) : JsonView();
  if (said["state"].text() == template_protocol::kReady) {
    set_condition(status, {std::string(kTemplateCondition), true, "Succeeded", run},
                  context.executor.now());
    co_return readiness;
  }
  readiness.ready = false;
  readiness.message = answer ? to_valid_utf8(said["message"].text().substr(0, kLongestStartMessage))
                             : answer.error().message;
  if (readiness.message.empty()) readiness.message = "the ready command has not ended";
  if (said["state"].text() == template_protocol::kFailed || answer.failed_with(Code::kInvalid)) {
    readiness.reason = "StartContainerFailed";
  } else {
    readiness.outcome = Error{Code::kTimeout, "its template's ready command is yet to succeed"};
  }
  co_return readiness;
}

}  // namespace sandbar::kruise

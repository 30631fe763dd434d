#include "objects/kruise.h"

#include "objects/kruise_changes.h"
#include "objects/kruise_pause.h"
#include "objects/patch.h"

namespace sandbar::kruise {

bool is_pooled(const Object& sandbox) {
  return sandbox.controller()["kind"].text() == "SandboxSet";
}

bool claimed_upstream(const Object& sandbox) {
  // Our claims are timed to a fraction of a second.
  const std::string_view time = sandbox.annotation(kClaimTimeAnnotation);
  return !time.empty() && time.find('.') == std::string_view::npos &&
         sandbox.annotation(kClaimerAnnotation).empty();
}

bool has_started(const Object& sandbox) {
  // OpenKruise's controller writes only the second.
  return condition_holds(sandbox.status(), kStartedCondition) ||
         condition_holds(sandbox.status(), "Ready");
}

bool is_finished(const Object& sandbox) {
  const std::string_view phase = sandbox.status()["phase"].text();
  return phase == "Succeeded" || phase == "Failed";
}

State state_of(const Object& sandbox, Time now) {
  const bool expired = time_of(sandbox.spec()["shutdownTime"]).value_or(Time::max()) <= now;
  if (sandbox.deleting() || expired || is_finished(sandbox)) return State::kDead;
  if (sandbox.label(kReservedLabel) == "true") return State::kDead;
  if (!is_pooled(sandbox) && is_being_recycled(sandbox)) return State::kDead;
  if (!has_started(sandbox)) return State::kCreating;
  if (!is_pooled(sandbox)) return is_paused(sandbox) ? State::kPaused : State::kRunning;
  return condition_holds(sandbox.status(), "Ready") ? State::kAvailable : State::kCreating;
}

std::string long_id(const Object& sandbox) {
  return fmt::format("{}--{}", sandbox.ns(), sandbox.name());
}

std::string id_of(const Object& sandbox) {
  const std::string_view id = sandbox.label(kIdLabel);
  return id.empty() ? long_id(sandbox) : std::string(id);
}

std::string_view template_id_of(const Object& sandbox) {
  for (const std::string_view name : {sandbox.annotation(kTemplateIdAnnotation),
                                      sandbox.label(kPoolLabel), sandbox.label(kTemplateLabel)}) {
    if (!name.empty()) return name;
  }
  return sandbox.spec()["templateRef"]["name"].text(sandbox.name());
}

std::string format_deadline(Time time) {
  return format_time(time, time == std::chrono::floor<std::chrono::seconds>(time) ? 0 : 6);
}

Result<int64_t> count_or_percent(JsonView amount, int64_t total) {
  if (amount.integer(-1) >= 0) return amount.integer();
  const std::string_view text = amount.text();
  const auto percent =
      text.ends_with('%') ? parse_number<uint16_t>(text.substr(0, text.size() - 1)) : std::nullopt;
  if (!percent) {
    return fail(Code::kInvalid, "{} is neither a count nor a percentage, such as 5 or \"20%\"",
                to_json(amount.json()));
  }
  return (total * *percent + 99) / 100;
}

std::string revision_of(const Json& value) {
  uint32_t hash = 2166136261U;  // FNV-1a
  for (const unsigned char byte : to_canonical_json(value)) hash = (hash ^ byte) * 16777619U;
  // The symbols that Kubernetes' own hashes have, which spell no words.
  std::string revision = std::to_string(hash);
  for (char& digit : revision) digit = std::string_view("456789bcdf")[digit - '0'];
  return revision;
}

}  // namespace sandbar::kruise

#include "controllers/opensandbox/batch_status.h"

#include <algorithm>
#include <array>

#include "controllers/opensandbox/batch_pause.h"
#include "controllers/opensandbox/pool_status.h"

namespace sandbar::opensandbox {
namespace {

// In the order of TaskRecord::State.
constexpr std::array<std::string_view, 5> kTaskCounts{"taskPending", "taskRunning", "taskUnknown",
                                                      "taskSucceed", "taskFailed"};
constexpr size_t kMostLossesNamed = 5;
constexpr size_t kMessageBytesInAll = size_t{128} << 10U;

// An executor's words, short enough that all results fit in the batch whatever they are.
void shorten(std::string& text, size_t limit) {
  text.resize(std::min(text.size(), limit));
  // JSON writes these as six bytes.
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  text = to_valid_utf8(text);
}

Json zero_counts() {
  Json status = JsonObject{{"replicas", 0}, {"allocated", 0}, {"ready", 0}};
  for (const std::string_view count : kTaskCounts) place(status, {count}) = 0;
  return status;
}

void add_tasks(Json& status, const Object& batch, const std::vector<TaskRecord>& records) {
  if (records.empty()) return;
  const size_t message_bytes = std::min<size_t>(256, kMessageBytesInAll / records.size());
  std::array<int64_t, kTaskCounts.size()> counts{};
  JsonArray entries;
  for (TaskRecord record : records) {
    if (std::ssize(entries) < batch.spec()["replicas"].integer()) {
      ++counts.at(static_cast<size_t>(record.state));
    }
    shorten(record.reason, 32);
    shorten(record.container, 63);
    shorten(record.message, message_bytes);
    entries.push_back(record.json());
  }
  for (size_t state = 0; state < counts.size(); ++state) {
    place(status, {kTaskCounts.at(state)}) = counts.at(state);
  }
  place(status, {"tasks"}) = std::move(entries);
}

// The commonest reason, with one of its messages.
Trouble worst_of(const std::map<std::string, std::vector<std::string>>& troubles) {
  const auto worst =
      std::ranges::max_element(troubles, {}, [](const auto& entry) { return entry.second.size(); });
  if (worst == troubles.end()) return {};
  const size_t others = worst->second.size() - 1;
  return {worst->first,
          worst->second.front() + (others == 0 ? "" : fmt::format(" (and {} more pods)", others))};
}

Condition loss_of(const Object& batch, const std::vector<std::string>& losses) {
  const JsonView old = find_condition(batch.status(), kPodLostCondition);
  Condition loss{std::string(kPodLostCondition), old.present() || !losses.empty(), "Replaced",
                 old["message"].string()};
  if (losses.empty()) return loss;
  const size_t named = std::min(losses.size(), kMostLossesNamed);
  loss.message = "lost " + join(std::span(losses).first(named), ", ");
  if (named < losses.size()) loss.message += fmt::format(" and {} more", losses.size() - named);
  return loss;
}

Condition condition_of(std::string_view type, const Trouble& trouble) {
  return {std::string(type), !trouble.reason.empty(), trouble.reason, trouble.message};
}

}  // namespace

Json batch_status_of(const Object& batch, const Findings& findings, Time now) {
  int64_t found = 0;
  int64_t placed = 0;
  int64_t ready = 0;
  std::map<std::string, std::vector<std::string>> troubles;
  for (const ObjectPtr& pod : findings.members) {
    if (!pod) continue;
    const PodFacts facts(*pod);
    ++found;
    placed += facts.placed ? 1 : 0;
    ready += facts.ready ? 1 : 0;
    if (facts.trouble.reason.empty()) continue;
    troubles[facts.trouble.reason].push_back(
        fmt::format("pod {}: {}", pod->name(), facts.trouble.message));
  }
  Json status = zero_counts();
  place(status, {"observedGeneration"}) = batch.generation();
  place(status, {"replicas"}) = found;
  place(status, {"allocated"}) = placed;
  place(status, {"ready"}) = ready;
  add_tasks(status, batch, findings.tasks.records);

  std::string_view phase = ready > 0 ? "Succeed" : "Pending";
  if (!troubles.empty()) phase = "Failed";
  place(status, {"phase"}) = phase;
  if (batch.spec()["pause"].present())
    place(status, {"pauseObservedGeneration"}) = batch.generation();
  const std::string& waiting = findings.pool_trouble.message;
  const std::array conditions{
      Condition{"Ready", phase == "Succeed", "PodsReady", "it has pods that are ready"},
      Condition{"Progressing", phase == "Pending" || !waiting.empty(), "Creating",
                waiting.empty() ? "no pod is ready" : "its pool's pods fail: " + waiting},
      condition_of("PodFailed", worst_of(troubles)),
      condition_of(kBlockedCondition, findings.blockage), loss_of(batch, findings.losses)};
  set_conditions(status, batch.status(), conditions, now);
  if (batch.status()["pause"].present()) show_pause(status, batch, PauseRecord::of(batch), now);
  return status;
}

Json status_as_it_is(const Object& batch) {
  Json status = batch.status()["replicas"].present() ? batch.status().json() : zero_counts();
  place(status, {"observedGeneration"}) = batch.generation();
  if (!JsonView(status)["phase"].present()) place(status, {"phase"}) = "Pending";
  return status;
}

Json status_with(const Object& batch, const Condition& condition, Time now) {
  Json status = status_as_it_is(batch);
  set_condition(status, condition, now);
  return status;
}

std::string endpoints_of(const PodsByIndex& members) {
  JsonArray addresses;
  for (size_t index = 0; index < members.size(); ++index) {
    if (!members[index]) continue;
    addresses.resize(index, "");
    addresses.emplace_back(members[index]->status()["podIP"].text());
  }
  return to_json(std::move(addresses));
}

}  // namespace sandbar::opensandbox

#include "manager/builds/records.h"

#include <algorithm>
#include <array>

namespace sandbar::manager {
namespace {

constexpr std::string_view kRecordPrefix = "sandbar-build-";
constexpr std::string_view kRecordTeamLabel = "sandbar.dev/build-team";
constexpr std::array<std::string_view, 4> kStatusNames{"waiting", "building", "ready", "error"};
constexpr int kMostRecordConflicts = 8;
constexpr size_t kLongestFailure = size_t{8} << 10U;

ListOptions record_selection(const Settings& settings) {
  return {.ns = settings.system_namespace, .labels = Selector::parse(kRecordTeamLabel).value()};
}

void write_record(const BuildRecord& record, Object& stored) {
  const Principal& asker = record.asker;
  const Json fields = JsonObject{{"format", BuildRecord::kFormat},
                                 {"name", record.name},
                                 {"tags", json_of(record.tags)},
                                 {"size", record.size.fields()},
                                 {"status", name_of(record.status)},
                                 {"created", format_time(record.created, 6)},
                                 {"started", format_time(record.started, 6)},
                                 {"updated", format_time(record.updated, 6)},
                                 {"key", asker.key_id},
                                 {"keyTeam", asker.team},
                                 {"admin", asker.admin},
                                 {"quotaAccount", asker.quota.account},
                                 {"quota", asker.quota.spec()},
                                 {"runner", record.runner},
                                 {"attempts", record.attempts},
                                 {"failedStep", record.failed_step},
                                 {"failure", record.failure}};
  stored.set_label(kRecordTeamLabel, record.team);
  stored.set_label(kStemLabel, stem_of(record.name));
  place(stored.json(), {"data"}) =
      JsonObject{{"record", to_json(fields)}, {"recipe", record.finished() ? "" : record.recipe}};
}

std::vector<BuildRecord> newest_first(const Index::Objects& stored) {
  std::vector<BuildRecord> records;
  for (const auto& [key, object] : stored) {
    if (auto record = BuildRecords::parse(*object)) records.push_back(std::move(*record));
  }
  std::ranges::sort(records, std::greater(), &BuildRecord::created);
  return records;
}

}  // namespace

std::string_view name_of(BuildStatus status) {
  return kStatusNames.at(static_cast<size_t>(status));
}

void BuildRecord::fail_with(std::string step, std::string message) {
  status = BuildStatus::kError;
  failed_step = std::move(step);
  failure = std::move(message);
  failure.resize(std::min(failure.size(), kLongestFailure));
}

BuildRecords::BuildRecords(const Context& context)
    : context_(context),
      cache_(context.caches.of(kinds::config_map(), record_selection(context.settings))),
      by_team_(cache_, [](const Object& one) { return std::string(one.label(kRecordTeamLabel)); }),
      by_template_(cache_, [](const Object& one) {
        return fmt::format("{}/{}", one.label(kRecordTeamLabel), one.label(kStemLabel));
      }) {}

Key BuildRecords::key_of(std::string_view id) const {
  return {context_.settings.system_namespace, fmt::format("{}{}", kRecordPrefix, id)};
}

std::string BuildRecords::id_at(const Key& key) {
  return key.name.substr(std::min(kRecordPrefix.size(), key.name.size()));
}

Result<BuildRecord> BuildRecords::parse(const Object& stored) {
  TRY_ASSIGN(const Json json, parse_json(stored["data"]["record"].text()));
  const JsonView fields(json);
  const auto* status = std::ranges::find(kStatusNames, fields["status"].text());
  if (fields["format"].integer() != BuildRecord::kFormat || status == kStatusNames.end()) {
    return fail(Code::kUnsupported, "the build's record has format {}, and this release reads {}",
                fields["format"].integer(), BuildRecord::kFormat);
  }
  BuildRecord record{.id = id_at(stored.key()),
                     .team = std::string(stored.label(kRecordTeamLabel)),
                     .name = fields["name"].string(),
                     .tags = fields["tags"].strings(),
                     .size = BuildSize::of(fields["size"]),
                     .status = static_cast<BuildStatus>(status - kStatusNames.begin()),
                     .created = time_of(fields["created"]).value_or(Time()),
                     .started = time_of(fields["started"]).value_or(Time()),
                     .updated = time_of(fields["updated"]).value_or(Time()),
                     .asker = {.key_id = fields["key"].string(),
                               .team = fields["keyTeam"].string(),
                               .admin = fields["admin"].flag()},
                     .recipe = stored["data"]["recipe"].string(),
                     .runner = fields["runner"].string(),
                     .attempts = fields["attempts"].integer(),
                     .failed_step = fields["failedStep"].string(),
                     .failure = fields["failure"].string()};
  TRY_ASSIGN(record.asker.quota, Quota::read(fields["quota"], fields["quotaAccount"].string()));
  return record;
}

std::vector<BuildRecord> BuildRecords::of_team(std::string_view team) const {
  return newest_first(by_team_.find(team));
}

std::vector<BuildRecord> BuildRecords::of_template(std::string_view team,
                                                   std::string_view name) const {
  auto records = newest_first(by_template_.find(fmt::format("{}/{}", team, stem_of(name))));
  std::erase_if(records, [name](const BuildRecord& one) { return one.name != name; });
  return records;
}

std::vector<BuildRecord> BuildRecords::all() const { return newest_first(cache_.all()); }

Task<Result<BuildRecord>> BuildRecords::read(std::string id) {
  CO_TRY_ASSIGN(const ObjectPtr stored, co_await cache_.refresh(key_of(id)));
  co_return parse(*stored);
}

Task<Result<>> BuildRecords::create(BuildRecord record) {
  Object stored = kinds::config_map().make(key_of(record.id));
  write_record(record, stored);
  CO_TRY(co_await cache_.create(std::move(stored)));
  co_return Result<>();
}

Task<Result<BuildRecord>> BuildRecords::amend(std::string id,
                                              std::function<Result<>(BuildRecord&)> change) {
  for (int conflicts = 0;; ++conflicts) {
    CO_TRY_ASSIGN(const ObjectPtr stored, co_await cache_.refresh(key_of(id)));
    CO_TRY_ASSIGN(BuildRecord record, parse(*stored));
    CO_TRY(change(record));
    record.updated = context_.executor.now();
    Object changed = *stored;
    write_record(record, changed);
    const Result<ObjectPtr> written = co_await cache_.update(std::move(changed));
    if (written) co_return record;
    if (!written.failed_with(Code::kConflict) || conflicts == kMostRecordConflicts) {
      co_return written.error();
    }
  }
}

Task<Result<>> BuildRecords::remove(std::string id) {
  const ObjectPtr stored = cache_.find(key_of(id));
  if (!stored) co_return Result<>();
  co_return co_await cache_.remove(stored);
}

}  // namespace sandbar::manager

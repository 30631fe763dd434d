#include "manager/key_records.h"

#include "base/digest.h"
#include "base/encoding.h"
#include "base/log.h"
#include "objects/names.h"

namespace sandbar::manager {
namespace {

constexpr int64_t kKeyRecordVersion = 1;
constexpr size_t kShortestMaskedKey = 24;

Result<> read_own_secret_part(KeyRecord& record, JsonView entry) {
  if (entry["version"].integer() > kKeyRecordVersion) {
    return fail(Code::kInvalid, "it is of a newer release");
  }
  record.digests = {entry["sha256"].at(0).string(), entry["sha256"].at(1).string()};
  if (record.digests[0].empty() || record.digests[1].empty()) {
    return fail(Code::kInvalid, "it has no digest");
  }
  record.first_letters = entry["mask"].at(0).text();
  record.last_letters = entry["mask"].at(1).text();
  record.length = entry["mask"].at(2).integer();
  return {};
}

// No error here repeats the entry, which may hold a key.
Result<KeyRecord> read_key_record(bool own, const std::string& name, std::string_view encoded) {
  const auto text = from_base64(encoded);
  const auto parsed = parse_json(text ? *text : "");
  if (!parsed) return fail(Code::kInvalid, "it is not JSON");
  const JsonView entry(*parsed);
  if (entry["team"].present() && !is_dns_label(entry["team"]["name"].text())) {
    return fail(Code::kInvalid, "its team's name is not a namespace's");
  }
  KeyRecord record{.id = std::string(entry["id"].text(name)),
                   .name = entry["name"].string(),
                   // OpenKruise's keys from before there were teams are the admin team's.
                   .team = std::string(entry["team"]["name"].text(kAdminTeam)),
                   .created_at = entry["createdAt"].string(),
                   .created_by = entry["createdBy"]["id"].string(),
                   .secret = own ? kOwnKeysSecret : kKruiseKeysSecret,
                   .entry = name};
  TRY_ASSIGN(record.quota,
             Quota::read(entry["quota"], std::string(entry["quotaAccount"].text(record.id))));
  if (own) {
    TRY(read_own_secret_part(record, entry));
  } else if (entry["key"].text().empty()) {
    return fail(Code::kInvalid, "it has no key");
  } else {
    record.set_key(entry["key"].text());
  }
  return record;
}

}  // namespace

std::string sdk_form_of(std::string_view key) {
  const std::string check = sha256(fmt::format("openkruise-agents/e2b-key-compat/v1{}", key));
  return fmt::format("e2b_6f6b616701{:08x}{}{}", key.size(), to_hex(key),
                     to_hex(check.substr(0, 8)));
}

void KeyRecord::set_key(std::string_view key) {
  digests = {to_hex(sha256(key)), to_hex(sha256(sdk_form_of(key)))};
  length = std::ssize(key);
  if (key.size() < kShortestMaskedKey) return;
  first_letters = key.substr(0, key.starts_with("e2b_") ? 6 : 2);
  last_letters = key.substr(key.size() - 4);
}

std::string KeyRecord::encoded() const {
  Json stored = JsonObject{{"version", kKeyRecordVersion},
                           {"name", name},
                           {"createdAt", created_at},
                           {"sha256", JsonArray{Json(digests[0]), Json(digests[1])}},
                           {"mask", JsonArray{Json(first_letters), Json(last_letters), length}}};
  place(stored, {"team", "name"}) = team;
  place(stored, {"createdBy", "id"}) = created_by;
  if (!quota.limits.empty()) {
    place(stored, {"quota"}) = quota.spec();
    place(stored, {"quotaAccount"}) = quota.account;
  }
  return to_base64(to_json(stored));
}

std::vector<KeyRecord> read_key_records(const Object& secret) {
  std::vector<KeyRecord> records;
  for (const auto& [name, encoded] : secret["data"].string_map()) {
    Result<KeyRecord> record = read_key_record(secret.name() == kOwnKeysSecret, name, encoded);
    if (record) {
      records.push_back(std::move(*record));
    } else {
      log::warn("Secret {}: entry {} is left out: {}", secret.name(), quote(name),
                record.error().message);
    }
  }
  return records;
}

}  // namespace sandbar::manager

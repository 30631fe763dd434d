#include "manager/keys.h"

#include "base/digest.h"
#include "base/encoding.h"
#include "base/log.h"
#include "objects/names.h"

namespace sandbar::manager {
namespace {

// OpenKruise's, so that its users find the same owner on their sandboxes.
constexpr std::string_view kAdminKeyId = "550e8400-e29b-41d4-a716-446655440000";
constexpr std::string_view kAdminTeam = "admin";

Principal admin_with(std::string_view key_id, bool root) {
  return {.key_id = std::string(key_id), .team = "default", .admin = true, .root = root};
}

// No error here repeats the entry, which holds a key.
Result<Json> read_stored_key(std::string_view encoded) {
  const auto text = from_base64(encoded);
  auto parsed = parse_json(text ? *text : "");
  if (!parsed) return fail(Code::kInvalid, "it is not JSON");
  const JsonView entry(*parsed);
  if (entry["key"].text().empty()) return fail(Code::kInvalid, "it has no key");
  if (entry["team"].present() && !is_dns_label(entry["team"]["name"].text())) {
    return fail(Code::kInvalid, "its team's name is not a namespace's");
  }
  return parsed;
}

}  // namespace

std::string make_api_key(Executor& executor) { return "e2b_" + to_hex(executor.random_bytes(20)); }

std::string sdk_form_of(std::string_view key) {
  const std::string check = sha256(fmt::format("openkruise-agents/e2b-key-compat/v1{}", key));
  return fmt::format("e2b_6f6b616701{:08x}{}{}", key.size(), to_hex(key),
                     to_hex(check.substr(0, 8)));
}

KeyRing::KeyRing(std::string_view admin_key, bool check_keys) : check_keys_(check_keys) {
  if (!admin_key.empty()) add(own_, admin_key, admin_with(kAdminKeyId, true));
}

// A look-up by digest tells nothing of a key by the time that it takes.
void KeyRing::add(ByDigest& keys, std::string_view key, const Principal& principal) {
  keys[sha256(key)] = principal;
  keys[sha256(sdk_form_of(key))] = principal;
}

void KeyRing::follow_store(Executor& executor, Store& store, std::string ns) {
  store_.emplace(executor, store, kinds::secret(),
                 ListOptions{.ns = std::move(ns), .name = std::string(kStoreName)});
  listening_ =
      store_->listen([this](const ObjectPtr&, const ObjectPtr& after) { read_store(after); });
}

void KeyRing::read_store(const ObjectPtr& secret) {
  stored_.clear();
  if (!secret) return;
  for (const auto& [id, encoded] : (*secret)["data"].string_map()) {
    const Result<Json> read = read_stored_key(encoded);
    if (!read) {
      log::warn("Secret {}: entry {} is left out: {}", kStoreName, quote(id), read.error().message);
      continue;
    }
    const JsonView entry(*read);
    if (!entry["quota"].fields().empty()) {
      log::warn("Secret {}: key {} has a quota, which this release does not enforce", kStoreName,
                quote(id));
    }
    // Keys from before there were teams are the admin team's.
    const std::string team(entry["team"]["name"].text(kAdminTeam));
    const std::string key_id(entry["id"].text(id));
    add(stored_, entry["key"].text(),
        team == kAdminTeam ? admin_with(key_id, false) : Principal{key_id, team});
  }
}

Result<Principal> KeyRing::identify(std::string_view key) const {
  const std::string digest = sha256(key);
  if (const auto own = own_.find(digest); own != own_.end()) return own->second;
  if (!check_keys_) return admin_with(kAdminKeyId, false);
  if (key.empty()) {
    return fail(Code::kUnauthenticated,
                "an API key is required: set E2B_API_KEY, or send X-API-Key");
  }
  if (const auto stored = stored_.find(digest); stored != stored_.end()) return stored->second;
  if (store_ && !store_->synced()) {
    return fail(Code::kUnavailable, "the key cannot be checked: the Secret {} is yet to be read",
                kStoreName);
  }
  return fail(Code::kUnauthenticated, "the API key is not valid");
}

}  // namespace sandbar::manager

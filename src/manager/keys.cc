#include "manager/keys.h"

#include <algorithm>

#include "base/digest.h"
#include "base/encoding.h"

namespace sandbar::manager {
namespace {

constexpr Duration kKeyReadTime = 5s;

Principal admin_with(std::string_view key_id, bool root) {
  return {.key_id = std::string(key_id), .team = "default", .admin = true, .root = root};
}

Principal principal_of(const KeyRecord& record) {
  Principal principal =
      record.team == kAdminTeam ? admin_with(record.id, false) : Principal{record.id, record.team};
  principal.quota = record.quota;
  return principal;
}

Error invalid_key() { return fail(Code::kUnauthenticated, "the API key is not valid"); }

}  // namespace

class KeyRing::Stored {
 public:
  Stored(Executor& executor, Store& store, std::string ns, Duration trust)
      : executor_(executor), store_(store), ns_(std::move(ns)), trust_(trust), ended_(executor) {}

  // Ends when what is held can be trusted. A ring in use reads ahead, so that no request waits.
  Task<Result<>> catch_up() {
    const Time asked = executor_.now();
    const uint64_t next = reads_begun_ + 1;
    while (!read_within(trust_, asked)) {
      if (reads_ended_ >= next) co_return outcome_;
      if (!start_read()) co_await ended_.wait();
    }
    if (!read_within(trust_ / 2, asked)) start_read();
    co_return Result<>();
  }

  // A look-up by digest tells nothing of a key by the time that it takes.
  [[nodiscard]] const KeyRecord* with_digest(const std::string& digest) const {
    const auto found = by_digest_.find(digest);
    return found == by_digest_.end() ? nullptr : &records_[found->second];
  }
  [[nodiscard]] const std::vector<KeyRecord>& records() const { return records_; }

 private:
  [[nodiscard]] bool read_within(Duration age, Time now) const {
    return trust_ > 0s && read_at_ && *read_at_ > now - age && *read_at_ <= executor_.now();
  }

  // False if one is under way.
  bool start_read() {
    if (reads_begun_ != reads_ended_) return false;
    ++reads_begun_;
    reader_.spawn(read());
    return true;
  }

  Task<> read() {
    const Time began = executor_.now();
    outcome_ = co_await with_timeout(executor_, kKeyReadTime, "read the keys", read_secrets());
    if (outcome_) {
      read_at_ = began;
    } else {
      outcome_ =
          fail(Code::kUnavailable, "the key cannot be checked: {}", outcome_.error().message);
    }
    ++reads_ended_;
    ended_.notify();
  }

  Task<Result<>> read_secrets() {
    std::vector<ObjectPtr> secrets;
    std::string versions;
    for (const std::string_view name : kSecrets) {
      const Key key{ns_, std::string(name)};
      const Result<ObjectPtr> secret = co_await store_.get(kinds::secret(), key);
      if (secret.failed_with(Code::kNotFound)) continue;
      CO_TRY(secret);
      secrets.push_back(*secret);
      versions += fmt::format("{} {} ", (*secret)->uid(), (*secret)->version());
    }
    if (versions == versions_) co_return Result<>();
    versions_ = versions;
    records_.clear();
    by_digest_.clear();
    for (const ObjectPtr& secret : secrets) {
      for (KeyRecord& record : read_key_records(*secret)) {
        for (const std::string& digest : record.digests) by_digest_[digest] = records_.size();
        records_.push_back(std::move(record));
      }
    }
    co_return Result<>();
  }

  static constexpr std::array kSecrets{kKruiseKeysSecret, kOwnKeysSecret};

  Executor& executor_;
  Store& store_;
  std::string ns_;
  Duration trust_;
  std::string versions_;
  std::vector<KeyRecord> records_;
  std::map<std::string, size_t> by_digest_;
  std::optional<Time> read_at_;  // When the last read that succeeded began.
  uint64_t reads_begun_ = 0;
  uint64_t reads_ended_ = 0;
  Result<> outcome_;
  Signal ended_;
  TaskGroup reader_;
};

std::string make_api_key(Executor& executor) { return "e2b_" + to_hex(executor.random_bytes(20)); }

KeyRing::KeyRing(std::string_view admin_key, bool check_keys) : check_keys_(check_keys) {
  if (!admin_key.empty()) admin_.emplace(KeyRecord{}).set_key(admin_key);
}

KeyRing::~KeyRing() = default;

void KeyRing::follow_store(Executor& executor, Store& store, std::string ns, Duration trust) {
  stored_ = std::make_unique<Stored>(executor, store, std::move(ns), trust);
}

Task<Result<Principal>> KeyRing::identify(std::string_view key) {
  const std::string digest = to_hex(sha256(key));
  if (admin_ && std::ranges::count(admin_->digests, digest) != 0) {
    co_return admin_with(kAdminKeyId, true);
  }
  if (!check_keys_) co_return admin_with(kAdminKeyId, false);
  if (key.empty()) {
    co_return fail(Code::kUnauthenticated,
                   "an API key is required: set E2B_API_KEY, or send X-API-Key");
  }
  if (!stored_) co_return invalid_key();
  CO_TRY(co_await stored_->catch_up());
  const KeyRecord* record = stored_->with_digest(digest);
  if (record == nullptr) co_return invalid_key();
  co_return principal_of(*record);
}

Task<Result<std::string>> KeyRing::fingerprint(std::string id) {
  if (id == kAdminKeyId && admin_) co_return admin_->digests[0];
  if (!check_keys_) co_return std::string();
  if (!stored_) co_return invalid_key();
  CO_TRY(co_await stored_->catch_up());
  const auto found = std::ranges::find(stored_->records(), id, &KeyRecord::id);
  if (found == stored_->records().end()) co_return invalid_key();
  co_return found->digests[0];
}

Task<Result<std::vector<KeyRecord>>> KeyRing::records() {
  if (!stored_) co_return std::vector<KeyRecord>();
  CO_TRY(co_await stored_->catch_up());
  co_return stored_->records();
}

}  // namespace sandbar::manager

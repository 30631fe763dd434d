#include "controllers/kruise/directory.h"

#include "base/digest.h"
#include "objects/kruise.h"
#include "objects/kruise_pause.h"
#include "objects/names.h"

namespace sandbar::kruise {
namespace {

constexpr size_t kKeyHashLength = 4;
constexpr size_t kChanceLength = 10;
constexpr size_t kSignatureLength = 6;
constexpr size_t kIssuedLength = kKeyHashLength + kChanceLength + kSignatureLength;

std::string short_hash(const Key& key) {
  std::string text;
  for (size_t hash = std::hash<std::string>()(key.to_string()); text.size() < kKeyHashLength;
       hash /= 36) {
    text += std::string_view("abcdefghijklmnopqrstuvwxyz0123456789")[hash % 36];
  }
  return text;
}

std::string id_signature(const Vault& vault, std::string_view stem) {
  return vault.derive("id", stem).substr(0, kSignatureLength);
}

bool was_issued(const Vault& vault, std::string_view id) {
  if (id.size() < kIssuedLength || !is_label_value(id)) return false;
  const size_t stem = id.size() - kSignatureLength;
  return secrets_equal(id.substr(stem), id_signature(vault, id.substr(0, stem)));
}

std::optional<Key> key_in_long_id(std::string_view id) {
  const size_t dashes = id.find("--");
  if (dashes == std::string_view::npos) return std::nullopt;
  Key key{std::string(id.substr(0, dashes)), std::string(id.substr(dashes + 2))};
  if (!is_dns_label(key.ns) || !is_dns_subdomain(key.name)) return std::nullopt;
  return key;
}

}  // namespace

std::string issue_id(const Context& context, std::string_view prefix, const Key& key) {
  const std::string stem =
      fmt::format("{}{}{}", prefix, short_hash(key), random_name(context.executor, kChanceLength));
  return stem + id_signature(context.vault, stem);
}

Directory::Directory(const Context& context, bool replicated)
    : context_(context),
      replicated_(replicated),
      sandboxes_(context.caches.of(kinds::sandbox())),
      ids_(sandboxes_),
      reads_(context.executor, kMostReadsAtOnce),
      looked_up_("sandbar_sandbox_lookups_total", "Reads of Sandboxes that went past the cache") {
  if (!replicated) return;
  members_by_hash_.emplace(sandboxes_, [](const Object& sandbox) {
    return is_pooled(sandbox) ? short_hash(sandbox.key()) : "";
  });
  listening_ = sandboxes_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    // A copy of a manifest may share the id.
    if (!after && !find(before->label(kIdLabel))) remember_gone(before->label(kIdLabel));
  });
}

Task<Result<ObjectPtr>> Directory::seek(std::string id) { return look_up(std::move(id), false); }

Task<Result<ObjectPtr>> Directory::current(std::string id) {
  Result<ObjectPtr> stored = co_await look_up(id, true);
  if (ObjectPtr held = stored ? nullptr : find(id)) co_return held;
  co_return stored;
}

bool Directory::has_news_of(std::string_view id) const {
  const ObjectPtr held = find(id);
  return held && state_of(*held, Time::min()) != State::kCreating;
}

Task<Result<ObjectPtr>> Directory::look_up(std::string id, bool always) {
  const ObjectPtr held = find(id);
  if (!replicated_ || (!always && has_news_of(id))) co_return held;
  if (!held && gone_.contains(id)) co_return held;
  const std::optional<Key> key = held ? held->key() : key_in_long_id(id);
  if (!(always && held) && !was_issued(context_.vault, id)) {
    if (!key) co_return held;
    Ration& ration = sandboxes_.find(*key) ? known_names_ : unknown_names_;
    if (!ration.book(context_.executor.now())) co_return held;
  }
  Result<ObjectPtr> stored = co_await with_timeout(context_.executor, kReadTime,
                                                   "look for the sandbox", read(key, id, always));
  if (stored) co_return stored;
  co_return Error{Code::kUnavailable, stored.error().message};
}

Task<Result<ObjectPtr>> Directory::read(std::optional<Key> key, std::string id, bool always) {
  const Subscription place = co_await reads_.enter();
  if (!always && has_news_of(id)) co_return find(id);
  if (key) co_return co_await read_at(*key, id);
  if (const ObjectPtr held = find(id)) co_return co_await read_at(held->key(), id);
  if (gone_.contains(id)) co_return ObjectPtr();

  const Index::Objects members =  // NOLINT(bugprone-unchecked-optional-access)
      members_by_hash_->find(
          std::string_view(id).substr(id.size() - kIssuedLength, kKeyHashLength));
  for (const auto& member : members) {
    Result<ObjectPtr> stored = co_await read_at(member.first, id);
    if (!stored || *stored) co_return stored;
  }
  // The cache has never seen the object. This search costs the store far more than a read.
  const std::optional<Duration> wait = searches_.book(context_.executor.now(), kReadTime / 2);
  if (!wait) co_return fail(Code::kUnavailable, "too many sandboxes are being looked for");
  if (*wait > 0s) co_await sleep_for(context_.executor, *wait);
  if (has_news_of(id)) co_return find(id);
  CO_TRY_ASSIGN(Selector labelled, Selector::parse(fmt::format("{}={}", kIdLabel, id)));
  const ListOptions options{.labels = std::move(labelled)};
  looked_up_.add();
  CO_TRY_ASSIGN(const Listing found,
                co_await context_.caches.store().list(kinds::sandbox(), options));
  if (!found.items.empty()) co_return co_await read_at(found.items.front()->key(), id);
  remember_gone(id);
  co_return ObjectPtr();
}

Task<Result<ObjectPtr>> Directory::read_at(Key key, std::string id) {
  const std::string_view served = context_.caches.store().only_namespace();
  if (!served.empty() && key.ns != served) co_return ObjectPtr();
  looked_up_.add();
  Result<ObjectPtr> stored = co_await sandboxes_.refresh(std::move(key));
  if (stored.failed_with(Code::kNotFound)) co_return ObjectPtr();
  if (!stored) co_return stored;
  const Object& sandbox = **stored;
  const bool meant = sandbox.label(kIdLabel) == id || long_id(sandbox) == id;
  co_return meant && !is_pooled(sandbox) ? *stored : nullptr;
}

Task<std::optional<Listing>> Directory::list_claimed(std::string ns, Ration& ration) {
  if (!replicated_ || sandboxes_.all().size() > kMostToList ||
      !ration.book(context_.executor.now())) {
    co_return std::nullopt;
  }
  const ListOptions options{
      .ns = std::move(ns),
      .labels = Selector::parse(fmt::format("{}!=false", kClaimedLabel)).value()};
  looked_up_.add();
  Result<Listing> listing =
      co_await with_timeout(context_.executor, kReadTime, "list sandboxes",
                            context_.caches.store().list(kinds::sandbox(), options));
  if (!listing) co_return std::nullopt;
  co_return std::move(*listing);
}

Task<std::vector<ObjectPtr>> Directory::list(std::string ns) {
  std::optional<Listing> stored = co_await list_claimed(std::move(ns), listings_);
  if (stored) co_return std::move(stored->items);
  std::vector<ObjectPtr> held;
  held.reserve(sandboxes_.all().size());
  for (const auto& entry : sandboxes_.all()) held.push_back(entry.second);
  co_return held;
}

Task<bool> Directory::catch_up() {
  const std::optional<Listing> stored = co_await list_claimed("", catch_ups_);
  if (!stored) co_return false;
  for (const ObjectPtr& sandbox : stored->items) {
    if (!is_alive(*sandbox, Time::min()) || has_news_of(long_id(*sandbox))) {
      continue;
    }
    const auto kept = co_await with_timeout(context_.executor, kReadTime, "read a sandbox",
                                            read_at(sandbox->key(), ""));
    if (!kept) break;
  }
  co_return true;  // The watch, too, may have brought some meanwhile.
}

void Directory::remember_gone(std::string_view id) {
  if (!was_issued(context_.vault, id) || !gone_.emplace(id).second) return;
  gone_in_order_.emplace_back(id);
  if (gone_in_order_.size() <= kMostRemembered) return;
  gone_.erase(gone_in_order_.front());
  gone_in_order_.pop_front();
}

}  // namespace sandbar::kruise

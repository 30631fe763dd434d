#include "controllers/kruise/quotas.h"

#include <list>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/log.h"
#include "objects/kruise.h"

namespace sandbar::kruise {
namespace {

// On the Lease: {version, holders: {<name>: {until, held: [[ticket, millicores, MiB]]}}}.
constexpr std::string_view kReservationsAnnotation = "sandbar.dev/reservations";
constexpr int64_t kReservationsVersion = 1;
constexpr Duration kQuotaRenewalTime = Quotas::kReservationTime / 3;
constexpr Duration kQuotaAttemptTime = 10s;
constexpr int kMostQuotaConflicts = 64;

const Kind& lease_kind() { return kinds::at("coordination.k8s.io", "leases"); }

std::string account_digest(std::string_view account) {
  return to_hex(sha256(account).substr(0, 16));
}

Key quota_lease_of(const Settings& settings, std::string_view account) {
  return {settings.system_namespace, "sandbar-quota-" + account_digest(account)};
}

// What a Sandbox takes, and the ticket by which a reservation for it is known.
struct Charge {
  std::string ticket;
  Footprint size;
  Json stamp;
};

Charge charge_of(const Object& sandbox) {
  Charge charge{.size = Footprint::of(sandbox.spec())};
  if (auto stamp = parse_json(sandbox.annotation(kQuotaAnnotation))) charge.stamp = *stamp;
  const JsonView stamp(charge.stamp);
  charge.ticket = stamp["ticket"].text(sandbox.uid());
  if (!sandbox.spec()["template"].present()) {
    charge.size = {1, stamp["cpu"].integer(), stamp["memory"].integer()};
  }
  return charge;
}

// Counts a sandbox once, whether it is reserved, written or both.
class QuotaTally {
 public:
  explicit QuotaTally(const std::vector<ObjectPtr>& sandboxes, Time now) {
    for (const ObjectPtr& sandbox : sandboxes) {
      // One that is kept aside as failed may still have its pod.
      const bool kept = sandbox->label(kReservedLabel) == "true" && !sandbox->deleting();
      if (state_of(*sandbox, now) == State::kDead && !kept) continue;
      const Charge charge = charge_of(*sandbox);
      const bool runs = !sandbox->spec()["paused"].flag();
      used_.all += charge.size;
      if (runs) used_.running += charge.size;
      runs_[charge.ticket] = runs;
    }
  }

  void reserve(const std::string& ticket, const Footprint& size) {
    const auto [entry, is_new] = runs_.try_emplace(ticket, false);
    if (is_new) used_.all += size;
    if (!std::exchange(entry->second, true)) used_.running += size;
  }

  [[nodiscard]] Result<> check_room(const Quota& quota, const std::string& ticket,
                                    const Footprint& size) const {
    const auto known = runs_.find(ticket);
    if (known != runs_.end() && known->second) return {};
    return quota.check_room(used_, size, known != runs_.end());
  }

 private:
  QuotaUsage used_;
  std::map<std::string, bool> runs_;
};

// Without those whose time is up.
Result<JsonObject> live_holders(const Object& lease, Time now) {
  const auto parsed = parse_json(lease.annotation(kReservationsAnnotation));
  JsonObject holders;
  if (!parsed) return holders;
  if (JsonView(*parsed)["version"].integer() > kReservationsVersion) {
    return fail(Code::kUnavailable, "the Lease {} is of a newer release", lease.name());
  }
  for (const auto& [name, holder] : JsonView(*parsed)["holders"].fields()) {
    if (time_of(JsonView(holder)["until"]).value_or(now) > now) holders[name] = holder;
  }
  return holders;
}

Task<Result<>> woken_by(Signal& signal) {
  co_await signal.wait();
  co_return Result<>();
}

}  // namespace

struct Quotas::Reservation {
  Quota quota;
  std::string ticket;
  Footprint size;
  Slot<Result<>> verdict;
  bool decided = false;
  bool granted = false;

  void decide(const Result<>& outcome) {
    if (std::exchange(decided, true)) return;
    granted = outcome.has_value();
    verdict.set(outcome);
  }
};

struct Quotas::Account {
  std::string id;
  Signal woken;
  std::list<std::shared_ptr<Reservation>> reservations;  // In the order asked.
  bool changed = false;

  void touch() {
    changed = true;
    woken.notify();
  }
};

bool leaves_doubt(const Error& failure) {
  return failure.code == Code::kUnavailable || failure.code == Code::kTimeout ||
         failure.code == Code::kInternal;
}

Task<Result<>> close_quota_account(const Context& context, std::string_view account) {
  return context.caches.store().remove(lease_kind(), quota_lease_of(context.settings, account), {});
}

Quotas::Quotas(const Context& context)
    : context_(context), sandboxes_(context.caches.of(kinds::sandbox())) {}

Task<Result<Subscription>> Quotas::admit(Order& order, Json blueprint) {
  if (order.quota.limits.empty()) co_return Subscription();
  if (order.is_bespoke()) tailor(blueprint, order);
  CO_TRY(order.quota.check_measurable(blueprint));
  const Footprint size = Footprint::of(blueprint);
  const std::string ticket = random_name(context_.executor, 12);
  order.labels[std::string(kQuotaLabel)] = account_digest(order.quota.account);
  order.annotations[std::string(kQuotaAnnotation)] =
      to_json(JsonObject{{"account", order.quota.account},
                         {"quota", order.quota.spec()},
                         {"ticket", ticket},
                         {"cpu", size.cpu_millis},
                         {"memory", size.memory_mib}});
  co_return co_await reserve(order.quota, ticket, size);
}

Task<Result<Subscription>> Quotas::admit_resume(ObjectPtr sandbox) {
  if (sandbox->annotation(kQuotaAnnotation).empty()) co_return Subscription();
  const Charge charge = charge_of(*sandbox);
  const JsonView stamp(charge.stamp);
  CO_TRY_ASSIGN(const Quota quota, Quota::read(stamp["quota"], stamp["account"].string()));
  if (std::ranges::none_of(quota.limits, &Quota::Limit::running_only)) co_return Subscription();
  co_return co_await reserve(quota, charge.ticket, charge.size);
}

void Quotas::note_failure(const Object& sandbox, const Error& failure) {
  const Charge charge = charge_of(sandbox);
  const auto account = accounts_.find(JsonView(charge.stamp)["account"].string());
  if (!leaves_doubt(failure) || account == accounts_.end()) return;
  for (const auto& reservation : account->second->reservations) {
    if (reservation->ticket != charge.ticket || !reservation->granted) continue;
    return keepers_.spawn(hold_for_a_while(account->second, *reservation));
  }
}

Task<> Quotas::hold_for_a_while(std::shared_ptr<Account> account, const Reservation& granted) {
  const auto twin = std::make_shared<Reservation>(
      Reservation{granted.quota, granted.ticket, granted.size, Slot<Result<>>(context_.executor)});
  twin->decide({});
  const auto position = account->reservations.insert(account->reservations.end(), twin);
  co_await sleep_for(context_.executor, kReservationTime);
  account->reservations.erase(position);
  account->touch();
}

Task<Result<Subscription>> Quotas::reserve(Quota quota, std::string ticket, Footprint size) {
  Executor& executor = context_.executor;
  if (holder_.empty()) holder_ = random_name(executor, 12);
  const auto [entry, is_new] = accounts_.try_emplace(quota.account);
  if (is_new) entry->second = std::make_shared<Account>(Account{quota.account, Signal(executor)});
  const std::shared_ptr<Account> account = entry->second;
  const auto reservation = std::make_shared<Reservation>(
      Reservation{std::move(quota), std::move(ticket), size, Slot<Result<>>(executor)});
  const auto position = account->reservations.insert(account->reservations.end(), reservation);
  Subscription held([account, position] {
    const bool refused = (*position)->decided && !(*position)->granted;
    account->reservations.erase(position);
    if (!refused || account->reservations.empty()) account->touch();
  });
  account->touch();
  if (is_new) keepers_.spawn(look_after(account));
  CO_TRY(co_await reservation->verdict.take());
  co_return std::move(held);
}

// All that ask while a round is under way share the next one's read, list and write.
Task<> Quotas::look_after(std::shared_ptr<Account> account) {
  Executor& executor = context_.executor;
  while (account->changed || !account->reservations.empty()) {
    if (!account->changed) {
      std::ignore =
          co_await with_timeout(executor, kQuotaRenewalTime, "", woken_by(account->woken));
    }
    account->changed = false;
    const std::list<std::shared_ptr<Reservation>> asked = account->reservations;
    Result<> settled;
    for (int attempt = 1; attempt <= kMostQuotaConflicts; ++attempt) {
      settled =
          co_await with_timeout(executor, kQuotaAttemptTime, "ask the store", settle(*account));
      if (!settled.failed_with(Code::kConflict) && !settled.failed_with(Code::kAlreadyExists))
        break;
      const auto chance = static_cast<unsigned char>(executor.random_bytes(1).front());
      co_await sleep_for(executor, 20us * chance * std::min(attempt, 8));
    }
    if (settled) continue;
    const Result<> unknown =
        fail(Code::kUnavailable, "the quota cannot be checked: {}", settled.error().message);
    log::warn("key {}: {}", quote(account->id), unknown.error().message);
    for (const auto& reservation : asked) reservation->decide(unknown);
  }
  accounts_.erase(account->id);
}

// A reservation is given up only after its Sandbox is written. So one that the Lease no longer
// shows is in a list that is taken after it, and one that is made later causes a conflict.
Task<Result<>> Quotas::settle(Account& account) {
  Store& store = context_.caches.store();
  const std::list<std::shared_ptr<Reservation>> own = account.reservations;
  const Key key = quota_lease_of(context_.settings, account.id);
  const Result<ObjectPtr> stored = co_await store.get(lease_kind(), key);
  if (!stored && !stored.failed_with(Code::kNotFound)) co_return stored.error();
  Object lease = stored ? **stored : lease_kind().make(key);
  std::vector<ObjectPtr> sandboxes;
  if (!std::ranges::all_of(own, &Reservation::decided)) {
    CO_TRY_ASSIGN(sandboxes, co_await charged_to(account));
  }

  const Time now = context_.executor.now();
  CO_TRY_ASSIGN(JsonObject holders, live_holders(lease, now));
  const bool had_any = holders.erase(holder_) > 0;
  QuotaTally tally(sandboxes, now);
  for (const auto& [name, holder] : holders) {
    for (const JsonView one : JsonView(holder)["held"].items()) {
      tally.reserve(one.at(0).string(), {1, one.at(1).integer(), one.at(2).integer()});
    }
  }
  JsonArray held;
  const auto hold = [&](const Reservation& one) {
    tally.reserve(one.ticket, one.size);
    held.emplace_back(JsonArray{Json(one.ticket), one.size.cpu_millis, one.size.memory_mib});
  };
  for (const auto& one : own) {
    if (one->granted) hold(*one);
  }
  std::vector<std::pair<Reservation*, Result<>>> verdicts;
  for (const auto& one : own) {
    if (one->decided) continue;
    verdicts.emplace_back(one.get(), tally.check_room(one->quota, one->ticket, one->size));
    if (verdicts.back().second) hold(*one);
  }

  if (had_any || !held.empty()) {
    if (!held.empty()) {
      holders[holder_] =
          JsonObject{{"until", format_time(now + kReservationTime)}, {"held", std::move(held)}};
    }
    lease.set_annotation(
        kReservationsAnnotation,
        to_json(JsonObject{{"version", kReservationsVersion}, {"holders", std::move(holders)}}));
    Task<Result<ObjectPtr>> write = stored ? store.update(lease_kind(), std::move(lease))
                                           : store.create(lease_kind(), std::move(lease));
    CO_TRY(co_await write);
  }
  for (const auto& [one, verdict] : verdicts) one->decide(verdict);
  co_return Result<>();
}

Task<Result<std::vector<ObjectPtr>>> Quotas::charged_to(const Account& account) {
  ListOptions marked;
  CO_TRY_ASSIGN(marked.labels,
                Selector::parse(fmt::format("{}={}", kQuotaLabel, account_digest(account.id))));
  CO_TRY_ASSIGN(Listing listing,
                co_await context_.caches.store().list(kinds::sandbox(), std::move(marked)));
  // Those that OpenKruise made for the key have no mark, and are too old for a cache to miss.
  for (const auto& [key, sandbox] : sandboxes_.all()) {
    if (sandbox->annotation(kOwnerAnnotation) == account.id &&
        sandbox->label(kQuotaLabel).empty()) {
      listing.items.push_back(sandbox);
    }
  }
  co_return std::move(listing.items);
}

}  // namespace sandbar::kruise

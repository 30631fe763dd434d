#include "controllers/opensandbox/pool_controller.h"

#include "controllers/opensandbox/pool_status.h"
#include "controllers/waves.h"
#include "objects/kruise.h"

namespace sandbar::opensandbox {
namespace {

using plan::Age;
using plan::Grade;

// A large change goes in rounds, each planned afresh, so that an edit takes effect midway.
constexpr int64_t kMostPodsPerRound = 64;
constexpr Duration kShrinkDelay = 10s;
constexpr Duration kLongestQuiet = 1s;
constexpr Duration kStatusInterval = 200ms;
constexpr size_t kLongestNamePrefix = 57;

int64_t budget_of(JsonView strategy, int64_t total) {
  const JsonView amount = strategy["maxUnavailable"];
  const auto count = kruise::count_or_percent(amount.present() ? amount.json() : "25%", total);
  return std::max<int64_t>(count ? *count : 1, 1);
}

plan::Bounds bounds_of(const Object& pool) {
  const auto bound = [&pool](std::string_view field) {
    return std::min(pool.spec()["capacitySpec"][field].integer(), kMostPods);
  };
  return {bound("bufferMin"), bound("bufferMax"), bound("poolMin"), bound("poolMax")};
}

Task<Result<>> refresh_pod(Cache& pods, ObjectPtr listed, PoolBook::Census& census) {
  const auto found = co_await pods.refresh(listed->key());
  if (!found && !found.failed_with(Code::kNotFound)) co_return found.error();
  if (!found) census.uids.erase(std::string(listed->uid()));
  co_return Result<>();
}

}  // namespace

// Between its start and its write, a pass never waits, so all that it reads is of one moment.
struct PoolController::Pass {
  PoolBook& book;
  ObjectPtr pool;
  std::string revision;
  std::string epoch_if_first;
  std::optional<plan::Ledger> next;
  std::vector<std::string> taken;  // Off the shelves. They are sorted again after the write.
  int64_t newly_allocated = 0;
  int64_t granted = 0;
  std::optional<int64_t> owed;  // If it has resized the pool.
  int64_t create = 0;

  plan::Ledger& ledger() {
    if (!next) next = book.ledger.next(epoch_if_first);
    return *next;
  }

  // Moves up to `most` such pods from the shelves to `holder`, and says how many.
  int64_t hand_over(const std::string& holder, std::string_view batch, Age age, Grade grade,
                    int64_t most) {
    int64_t count = 0;
    for (; count < most; ++count) {
      auto name = book.stock.take(revision, age, grade);
      if (!name) break;
      taken.push_back(*name);
      ledger().add(holder, batch, {std::move(*name), ledger().serial()});
    }
    return count;
  }

  int64_t discard(Age age, Grade grade, int64_t most) {
    return hand_over(std::string(plan::Ledger::kDiscards), plan::Ledger::kDiscards, age, grade,
                     most);
  }
};

Task<Result<>> PoolController::reconcile(Key key) {
  const PoolBookPtr book = books_.pool(key);
  if (!book) co_return Result<>();
  const Result<> outcome = co_await attend(book);
  if (outcome.failed_with(Code::kConflict) || outcome.failed_with(Code::kNotFound)) {
    std::ignore = co_await books_.pools.refresh(key);
  } else if (std::string failure = outcome ? "" : outcome.error().message;
             failure != book->failure) {
    book->failure = std::move(failure);
    for (const auto& [place, need] : book->line.needs())
      books_.wake_batch_soon(std::get<Key>(place));
  }
  for (const Key& batch : std::exchange(book->deferred_batches, {}))
    books_.queues.batches.add(batch);
  for (const std::string& holder : std::exchange(book->deferred_holders, {})) {
    books_.wake_holding(*book, holder);
  }
  co_return outcome;
}

Task<Result<>> PoolController::attend(PoolBookPtr book) {
  if (!book->trusted && book->ledger_check) CO_TRY(co_await catch_up(book));
  const ObjectPtr pool = book->pool;
  if (book->spec.generation != pool->generation()) {
    book->spec = {pool->generation(), check_pool(*pool), template_hash_of(*pool)};
    book->sizing.losses = {};
    book->sizing.resume = {};
    book->sizing.create_failure.clear();
  }
  Pass pass{
      .book = *book, .pool = pool, .revision = current_revision(*book, books_.pods_of_pool(*pool))};
  if (book->ledger.epoch().empty()) pass.epoch_if_first = random_name(context_.executor, 8);
  if (!book->ledger_check) {
    CO_TRY(co_await commit(pass));
    co_return book->ledger_check;
  }

  const uint64_t changes = book->changes;
  read_batches(pass);
  if (!pool->deleting()) serve(pass);
  const auto recycled = std::exchange(book->recycled, {});
  for (const auto& [holder, grants] : recycled) {
    if (!book->ledger.holding(holder).grants.empty()) pass.ledger().revoke(holder, grants);
  }
  if (!yields(pass)) resize(pass);

  const Result<> written = co_await commit(pass);
  for (const std::string& name : pass.taken) book->sort(name);
  if (!written) {
    for (const auto& [holder, grants] : recycled) book->deferred_holders.insert(holder);
    co_return written;
  }
  std::erase_if(book->unread_batches,
                [changes](const auto& entry) { return entry.second <= changes; });
  if (pass.owed) book->sizing.owed = *pass.owed;
  if (pass.create > 0) creations_.spawn(create_pods(book, pass.revision, pass.create));
  co_return Result<>();
}

// Another process may have used and recycled a pod of which our watch has heard nothing yet.
Task<Result<>> PoolController::catch_up(PoolBookPtr book) {
  const ObjectPtr pool = book->pool;
  // A name that is too long for a label has no pods.
  if (pool->name().size() <= kLongestOwnerName) {
    ListOptions own{.ns = std::string(pool->ns())};
    CO_TRY_ASSIGN(own.labels, Selector::parse(fmt::format("{}={}", kPoolLabel, pool->name())));
    CO_TRY_ASSIGN(const Listing listing, co_await context_.caches.store().list(kinds::pod(), own));
    PoolBook::Census census{listing.version};
    std::vector<Task<Result<>>> refreshes;
    for (const ObjectPtr& pod : listing.items) {
      census.uids.emplace(pod->uid());
      const ObjectPtr cached = books_.pool_pods.find(pod->key());
      if (cached && cached->version() >= pod->version()) continue;
      refreshes.push_back(refresh_pod(books_.pool_pods, pod, census));
    }
    CO_TRY(co_await run_in_waves(context_.executor, std::move(refreshes)));
    book->census = std::move(census);
    for (const auto& [key, pod] : books_.pods_of_pool(*pool)) book->sort(key.name);
  }
  if (book->pool->status()["ledger"].text() != pool->status()["ledger"].text()) {
    co_return fail(Code::kConflict, "the ledger has changed again");
  }
  book->trusted = true;
  co_return Result<>();
}

void PoolController::read_batches(Pass& pass) {
  PoolBook& book = pass.book;
  for (const auto& [key, marked] : book.unread_batches) {
    const BatchViewPtr view = books_.batch(key);
    if (!view || view->pool != pass.pool->key()) {
      book.line.remove(key);
      continue;
    }
    for (std::string& name : view->unadopted(book.ledger)) {
      if (!pass.ledger().add(view->holder, key.name, {name})) continue;
      const ObjectPtr pod = book.pod(name);
      pass.newly_allocated += pod && !pod->deleting() ? 1 : 0;
      book.stock.remove(name);
      pass.taken.push_back(std::move(name));
    }
    book.line.set({view->object->created(), view->arrival, key},
                  view->need(*pass.pool, book.ledger));
  }
}

void PoolController::serve(Pass& pass) {
  for (const auto& [place, need] : pass.book.line.needs()) {
    const BatchViewPtr view = books_.batch(std::get<Key>(place));
    const auto expiry = time_of(view->object->spec()["expireTime"]);
    if (expiry && *expiry <= context_.executor.now()) continue;
    int64_t given = 0;
    for (const Age age : {Age::kCurrent, Age::kOutdated}) {
      given += pass.hand_over(view->holder, view->object->name(), age, Grade::kReady, need - given);
    }
    pass.granted += given;
    pass.newly_allocated += given;
    if (given < need) return;
  }
}

// While a batch that got all its pods is being told so, the pool neither refills nor reports.
bool PoolController::yields(Pass& pass) {
  std::optional<Time>& until = pass.book.sizing.quiet_until;
  const Time now = context_.executor.now();
  const bool starved = pass.book.line.demand() > pass.granted;
  if (!until && pass.granted > 0) until = now + kLongestQuiet;
  if (until && (*until <= now || starved)) until.reset();
  if (until) books_.queues.pools.add_at(pass.pool->key(), *until);
  return until.has_value();
}

void PoolController::resize(Pass& pass) {
  PoolBook& book = pass.book;
  PoolBook::Sizing& sizing = book.sizing;
  if (!book.spec.check || pass.pool->deleting() || sizing.creating) return;
  const Time now = context_.executor.now();
  int64_t owed = sizing.owed;
  for (const Age age : {Age::kOutdated, Age::kCurrent}) {
    owed += pass.discard(age, Grade::kDead, kMostPods);
  }
  if (book.take_deaths()) sizing.resume = now + backoff(context_.executor, sizing.losses.note(now));

  plan::PoolState state{.current = book.stock.count(pass.revision, Age::kCurrent),
                        .outdated = book.stock.count(pass.revision, Age::kOutdated)};
  const plan::Bounds bounds = bounds_of(*pass.pool);
  const plan::Load load{.in_use = book.allocated() + pass.newly_allocated,
                        .idle = state.current.total() + state.outdated.total(),
                        .owed = owed,
                        .demand = book.line.demand() - pass.granted};
  state.wanted = plan::wanted_idle(bounds, load);
  // A surplus is often the gap between two batches. One that follows an edit was asked for.
  const bool edited =
      pass.pool->status()["observedGeneration"].integer() != pass.pool->generation();
  if (state.wanted >= load.idle || edited) {
    sizing.surplus_since.reset();
  } else if (const Time due =
                 *(sizing.surplus_since = sizing.surplus_since.value_or(now)) + kShrinkDelay;
             now < due) {
    state.wanted = load.idle;
    books_.queues.pools.add_at(pass.pool->key(), due);
  }
  const int64_t size = load.in_use + state.wanted;
  state.start_budget = budget_of(pass.pool->spec()["scaleStrategy"], size);
  state.update_budget = budget_of(pass.pool->spec()["updateStrategy"], size);

  const plan::PoolActions actions = plan::plan_pool(state);
  int64_t left = load.idle;
  for (const Age age : {Age::kOutdated, Age::kCurrent}) {
    const plan::Tally tally =
        age == Age::kCurrent ? actions.remove_current : actions.remove_outdated;
    left -= pass.discard(age, Grade::kStarting, tally.starting);
    left -= pass.discard(age, Grade::kReady, tally.ready);
  }
  pass.owed = state.wanted - left;
  pass.create = std::min({actions.create, bounds.pool_max - book.total(), kMostPodsPerRound});
  if (pass.create > 0 && now < sizing.resume) {
    pass.create = 0;
    books_.queues.pools.add_at(pass.pool->key(), sizing.resume);
  }
}

Task<Result<>> PoolController::commit(Pass& pass) {
  PoolBook& book = pass.book;
  const Time now = context_.executor.now();
  Json status = pool_status_of(book, pass.revision, pass.newly_allocated, now);
  if (pass.next) {
    book.own_ledger = pass.next->text(pass.pool->name());
    place(status, {"ledger"}) = book.own_ledger;
  } else if (pass.pool->status()["observedGeneration"].integer() == pass.pool->generation() &&
             (book.sizing.quiet_until || now < book.sizing.next_status)) {
    if (!book.sizing.quiet_until)
      books_.queues.pools.add_at(pass.pool->key(), book.sizing.next_status);
    co_return Result<>();
  } else if (const JsonView same = pass.pool->status()["ledger"]; same.present()) {
    place(status, {"ledger"}) = same.json();
  }
  book.sizing.next_status = now + kStatusInterval;
  CO_TRY_ASSIGN(const ObjectPtr written, co_await books_.pools.set_status(pass.pool, status));
  if (pass.next && !written->status()["ledger"].present()) {
    co_return fail(Code::kUnsupported,
                   "the Pool CRD has no status.ledger: apply the output of `sandbar crds`");
  }
  if (written->status()["conditions"].json() != pass.pool->status()["conditions"].json()) {
    for (const auto& [place, need] : book.line.needs())
      books_.wake_batch_soon(std::get<Key>(place));
  }
  co_return Result<>();
}

Task<> PoolController::create_pods(PoolBookPtr book, std::string revision, int64_t count) {
  const ObjectPtr pool = book->pool;
  const std::string_view prefix = pool->name().substr(0, kLongestNamePrefix);
  std::vector<std::string> names;
  std::vector<Task<Result<>>> creates;
  while (std::ssize(names) < count) {
    // We choose the name, since the pod's secrets are derived from it.
    std::string name = fmt::format("{}-{}", prefix.substr(0, prefix.find_last_not_of('.') + 1),
                                   random_name(context_.executor, 5));
    if (!book->ledger.holder_of(name).empty()) continue;
    Object pod = make_member_pod(context_, *pool, name, pool->spec()["template"], false);
    pod.set_label(kPoolLabel, pool->name());
    pod.set_label(kRevisionLabel, revision);
    creates.push_back(without_value(books_.pool_pods.create(std::move(pod))));
    names.push_back(std::move(name));
  }
  PoolBook::Sizing& sizing = book->sizing;
  sizing.creating = true;
  const Result<> outcome = co_await run_in_waves(context_.executor, std::move(creates));
  sizing.creating = false;
  for (const std::string& name : names) sizing.owed -= sizing.owed > 0 && book->pod(name) ? 1 : 0;
  sizing.create_failure.clear();
  if (!outcome && !outcome.failed_with(Code::kAlreadyExists)) {
    const Time now = context_.executor.now();
    sizing.create_failure = outcome.error().message;
    sizing.resume = now + backoff(context_.executor, sizing.losses.note(now));
  }
  books_.queues.pools.add(pool->key());
}

}  // namespace sandbar::opensandbox

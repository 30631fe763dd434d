#include "controllers/opensandbox/books.h"

namespace sandbar::opensandbox {
namespace {

constexpr size_t kLeisure = 10;

// A look at an object costs in proportion to the pods that it lists, so this bounds the share of
// time that a stream of events can take.
Duration patience_for(size_t pods) {
  return std::min<Duration>(100us * static_cast<int64_t>(pods), 3s);
}

std::string controller_uid_of(const Object& pod) { return pod.controller()["uid"].string(); }

Key controller_key_of(const Object& pod) {
  return {std::string(pod.ns()), pod.controller()["name"].string()};
}

bool has_news(const ObjectPtr& before, const ObjectPtr& after) {
  return !before || !after || PodFacts(*before) != PodFacts(*after) ||
         before->controller().json() != after->controller().json();
}

}  // namespace

Books::Books(const Context& context, Queues& work)
    : queues(work),
      pools(context.caches.of(pool_kind())),
      batches(context.caches.of(batch_kind())),
      pool_pods(context.caches.labelled(kinds::pod(), kPoolLabel, &pools)),
      batch_pods(context.caches.labelled(kinds::pod(), kBatchLabel)),
      executor_(context.executor),
      by_pool_(pool_pods, controller_uid_of),
      by_batch_(batch_pods, controller_uid_of) {
  listening_.push_back(pools.listen(std::bind_front(&Books::pool_changed, this)));
  listening_.push_back(batches.listen(std::bind_front(&Books::batch_changed, this)));
  listening_.push_back(pool_pods.listen(std::bind_front(&Books::pool_pod_changed, this)));
  listening_.push_back(batch_pods.listen(std::bind_front(&Books::batch_pod_changed, this)));
}

PoolBookPtr Books::pool(const Key& key) const {
  const auto found = books_.find(key);
  return found == books_.end() ? nullptr : found->second;
}

BatchViewPtr Books::batch(const Key& key) const {
  const auto found = views_.find(key);
  return found == views_.end() ? nullptr : found->second;
}

ObjectPtr Books::pod(const Key& key) const {
  ObjectPtr found = pool_pods.find(key);
  return found ? found : batch_pods.find(key);
}

const Index::Objects& Books::pods_of_pool(const Object& pool) const {
  return by_pool_.find(pool.uid());
}

const Index::Objects& Books::pods_of_batch(const Object& batch) const {
  return by_batch_.find(batch.uid());
}

void Books::wake_batch_soon(const Key& key) {
  const BatchViewPtr view = batch(key);
  if (view) queues.batches.add_at(key, executor_.now() + patience_for(view->wanted()));
}

void Books::wake_batch_in_time(const Key& key) {
  const BatchViewPtr view = batch(key);
  if (view) queues.batches.add_at(key, executor_.now() + patience_for(kLeisure * view->wanted()));
}

void Books::wake_pool_soon(const PoolBook& book) {
  const Duration least = book.line.demand() > 0 ? Duration() : kAfterTheAnswer;
  queues.pools.add_at(book.pool->key(),
                      executor_.now() + std::max(least, patience_for(book.ledger.size() / 4)));
}

void Books::wake_holding(const PoolBook& book, std::string_view holder, Duration delay) {
  queues.holdings.add_at(
      {std::string(book.pool->ns()), fmt::format("{}/{}", book.pool->name(), holder)},
      executor_.now() + delay);
}

void Books::mark_unread(PoolBook& book, const Key& batch) {
  book.unread_batches[batch] = ++book.changes;
  queues.pools.add(book.pool->key());
}

void Books::pool_changed(const ObjectPtr& before, const ObjectPtr& after) {
  const Key key = (after ? after : before)->key();
  PoolBookPtr book;
  if (!after) {
    books_.erase(key);
  } else if (before) {
    book = books_.at(key);
    book->pool = after;
    if (before->status()["ledger"].text() != after->status()["ledger"].text()) read_ledger(*book);
    queues.pools.add(key);
    if (before->generation() == after->generation() &&
        before->metadata()["annotations"].json() == after->metadata()["annotations"].json()) {
      return;
    }
    for (const std::string& holder : book->recycling) wake_holding(*book, holder);
  } else {
    book = books_[key] = std::make_shared<PoolBook>(after, pool_pods);
    read_ledger(*book);
    // At a start, the cache's own list comes after this ledger, and saves a second.
    book->trusted = !pool_pods.has_asked() && book->ledger_check;
    for (const auto& [pod, object] : pods_of_pool(*after)) book->sort(pod.name);
    queues.pools.add(key);
  }
  for (const Key& asked : {key, Key{key.ns, std::string(kAnyPool)}}) {
    const auto askers = askers_.find(asked);
    if (askers == askers_.end()) continue;
    for (const Key& batch : askers->second) {
      if (book && asked == key) mark_unread(*book, batch);
      queues.batches.add(batch);
    }
  }
}

void Books::read_ledger(PoolBook& book) {
  const std::string_view text = book.pool->status()["ledger"].text();
  if (text.empty() || text != book.own_ledger) book.trusted = false;
  auto parsed = plan::Ledger::parse(text, book.pool->name());
  book.ledger_check = parsed ? Result<>() : parsed.error().within("status.ledger");
  if (!parsed) return;
  const plan::Ledger old = std::exchange(book.ledger, std::move(*parsed));
  const auto note = [&](const std::string& holder, const plan::Holding& holding) {
    for (const plan::Grant& grant : holding.grants) book.sort(grant.pod);
    // Its batch is answered first.
    wake_holding(book, holder, holder == plan::Ledger::kDiscards ? Duration() : kAfterTheAnswer);
    if (holder == plan::Ledger::kDiscards) return;
    const Key batch{std::string(book.pool->ns()), holding.batch};
    queues.batches.add(batch);
    mark_unread(book, batch);
  };
  for (const auto& [holder, holding] : old.holdings()) {
    if (book.ledger.holding(holder) != holding) note(holder, holding);
  }
  for (const auto& [holder, holding] : book.ledger.holdings()) {
    if (old.holding(holder) != holding) note(holder, holding);
  }
}

void Books::batch_changed(const ObjectPtr& before, const ObjectPtr& after) {
  const Key key = (after ? after : before)->key();
  const BatchViewPtr old = batch(key);
  const BatchViewPtr view = after ? std::make_shared<BatchView>(after, old.get()) : nullptr;
  if (old) {
    views_.erase(key);
    askers_[old->pool].erase(key);
    if (askers_[old->pool].empty()) askers_.erase(old->pool);
  }
  if (view) {
    views_[key] = view;
    askers_[view->pool].insert(key);
  }
  const bool status_alone =
      before && after && before->generation() == after->generation() &&
      before->deleting() == after->deleting() &&
      before->metadata()["annotations"].json() == after->metadata()["annotations"].json();
  if (status_alone) {
    if (before->status()["tasks"].json() != after->status()["tasks"].json()) wake_batch_soon(key);
    wake_batch_in_time(key);
    return;
  }
  for (const BatchViewPtr& version : {old, view}) {
    const PoolBookPtr book = version ? pool(version->pool) : nullptr;
    if (!book) continue;
    mark_unread(*book, key);
    if (!book->ledger.holding(version->holder).grants.empty()) wake_holding(*book, version->holder);
  }
  queues.batches.add(key);
}

void Books::pool_pod_changed(const ObjectPtr& before, const ObjectPtr& after) {
  const ObjectPtr& latest = after ? after : before;
  const std::string name(latest->name());
  // A pod that has left its pool is known by where it was.
  const PoolBookPtr book =
      pool(controller_key_of(before && before->controller().present() ? *before : *latest));
  if (!book) return;
  book->sort(name);
  wake_pool_soon(*book);
  const std::string_view holder = book->ledger.holder_of(name);
  if (holder.empty()) return;
  const plan::Holding& holding = book->ledger.holding(holder);
  const bool recycling = book->recycling.contains(holder);
  if (recycling) wake_holding(*book, holder, patience_for(holding.grants.size()));
  const Key batch{std::string(latest->ns()), holding.batch};
  if (recycling) wake_batch_soon(batch);
  if (has_news(before, after)) wake_batch_in_time(batch);
}

void Books::batch_pod_changed(const ObjectPtr& before, const ObjectPtr& after) {
  if (!has_news(before, after)) return;
  const ObjectPtr& latest = after ? after : before;
  // By label, since a batch also waits for the pods of an earlier one of its name to go.
  wake_batch_in_time({std::string(latest->ns()), std::string(latest->label(kBatchLabel))});
}

}  // namespace sandbar::opensandbox

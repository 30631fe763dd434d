#include "controllers/opensandbox/pool_book.h"

#include "objects/opensandbox.h"

namespace sandbar::opensandbox {

void WaitingLine::set(const Place& place, int64_t need) {
  const Key& batch = std::get<Key>(place);
  remove(batch);
  if (need == 0) return;
  places_.emplace(batch, place);
  needs_.emplace(place, need);
  demand_ += need;
}

void WaitingLine::remove(const Key& batch) {
  if (const auto place = places_.extract(batch)) demand_ -= needs_.extract(place.mapped()).mapped();
}

ObjectPtr PoolBook::pod(const std::string& name) const {
  ObjectPtr found = pods_.find({std::string(pool->ns()), name});
  if (!found || !found->controlled_by(*pool)) return nullptr;
  return found->version() > census.version || census.uids.contains(found->uid()) ? found : nullptr;
}

void PoolBook::sort(const std::string& name) {
  if (const auto counted = counted_.extract(name)) {
    allocated_ -= counted.mapped().allocated ? 1 : 0;
    if (--by_revision_[counted.mapped().revision] == 0)
      by_revision_.erase(counted.mapped().revision);
  }
  troubles_.erase(name);
  const ObjectPtr object = pod(name);
  const bool live = object && !object->deleting();
  const std::string_view holder = ledger.holder_of(name);
  if (!live || !holder.empty()) stock.remove(name);
  if (!live) return;

  const std::string revision(object->label(kRevisionLabel));
  const bool allocated = !holder.empty() && holder != plan::Ledger::kDiscards;
  counted_.emplace(name, Counted{revision, allocated});
  ++by_revision_[revision];
  allocated_ += allocated ? 1 : 0;
  if (!holder.empty()) return;

  const PodFacts facts(*object);
  const bool unwanted = facts.finished || object->metadata()["labels"][kEvictLabel].present();
  const plan::Grade working = facts.ready ? plan::Grade::kReady : plan::Grade::kStarting;
  stock.put(name, revision, unwanted ? plan::Grade::kDead : working);
  if (facts.finished) {
    died_ = true;
    last_death_ = facts.trouble.reason.empty() ? Trouble{"Completed", "its containers have ended"}
                                               : facts.trouble;
    last_death_.message.insert(0, "an idle pod: ");
  } else if (facts.ready) {
    last_death_ = {};
  } else if (!facts.trouble.reason.empty()) {
    troubles_.emplace(name, facts.trouble);
  }
}

int64_t PoolBook::count_of(const std::string& revision) const {
  const auto found = by_revision_.find(revision);
  return found == by_revision_.end() ? 0 : found->second;
}

Trouble PoolBook::trouble() const {
  if (troubles_.empty()) return last_death_;
  const auto& [name, first] = *troubles_.begin();
  return {first.reason, fmt::format("pod {}: {}", name, first.message)};
}

}  // namespace sandbar::opensandbox

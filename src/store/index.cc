#include "store/index.h"

namespace sandbar {

Index::Index(Cache& cache, TermOf term_of)
    : term_of_(std::move(term_of)),
      listening_(cache.listen(std::bind_front(&Index::update, this))) {}

const Index::Objects& Index::find(std::string_view term) const {
  static const Objects kNone;
  const auto found = by_term_.find(term);
  return found == by_term_.end() ? kNone : found->second;
}

void Index::update(const ObjectPtr& before, const ObjectPtr& after) {
  if (const auto old = before ? by_term_.find(term_of_(*before)) : by_term_.end();
      old != by_term_.end()) {
    old->second.erase(before->key());
    if (old->second.empty()) by_term_.erase(old);
  }
  if (!after) return;
  if (std::string term = term_of_(*after); !term.empty()) {
    by_term_[std::move(term)][after->key()] = after;
  }
}

}  // namespace sandbar

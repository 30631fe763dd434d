#pragma once

#include <string>

#include "controllers/opensandbox/pool_book.h"
#include "store/index.h"

namespace sandbar::opensandbox {

std::string template_hash_of(const Object& pool);

// The revision label of pods that have the pool's template. It is that template's hash, unless
// another controller labelled them first: then its label is kept until the template changes.
std::string current_revision(const PoolBook& book, const Index::Objects& pods);

// All but the ledger.
Json pool_status_of(const PoolBook& book, const std::string& revision, int64_t newly_allocated,
                    Time now);

// These kinds list only the conditions that hold. One that held before keeps its time.
void set_conditions(Json& status, JsonView before, std::span<const Condition> conditions, Time now);

}  // namespace sandbar::opensandbox

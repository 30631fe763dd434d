#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "objects/opensandbox.h"
#include "plan/ledger.h"

// How a batch puts the pods that it is granted at its indexes, and gives them back.
namespace sandbar::plan {

// A grant only ever moves down this list, so a stale view of a batch never shows one as returning
// too early.
enum class Standing : uint8_t { kFresh, kKept, kReturning };

// `read` is the last serial of this ledger that the batch has acted on.
Standing standing_of(const Grant& grant, bool kept, std::optional<uint64_t> read);

// How many of the first `wanted` indexes await a pod.
int64_t vacancies(const opensandbox::Allocation& allocation, size_t wanted);

struct SlotChanges {
  size_t wanted = 0;
  std::vector<std::string> fresh;     // What finds no vacancy is left out, and so goes back.
  std::set<size_t> lost;              // These indexes' pods are to be replaced.
  std::set<size_t> finished;          // These need no pod any more.
  std::set<size_t> busy;              // These keep their pods for now, even beyond `wanted`.
  std::vector<std::string> recycled;  // Of those being released.
};

opensandbox::Allocation rebind(opensandbox::Allocation allocation, const SlotChanges& changes);

}  // namespace sandbar::plan

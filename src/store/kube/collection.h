#pragma once

#include <string>

#include "store/kube/client.h"
#include "store/store.h"

namespace sandbar::kube {

// Whether `name` can stand in a path without meaning another place.
bool is_path_segment(std::string_view name);

// Some objects of one kind, as the API server lists and watches them.
struct Collection {
  const Kind* kind;
  ListOptions selection;
  bool may_be_missing = false;  // A watch that finds no CRD at its start reports no objects.

  // A GET, to whose query more can be appended.
  [[nodiscard]] Request request(std::string verb) const;
  // One consistent whole, read in pages.
  [[nodiscard]] Task<Result<Listing>> list(Client& client) const;
};

}  // namespace sandbar::kube

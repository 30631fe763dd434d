#pragma once

#include <string_view>
#include <unordered_map>

#include "base/json.h"

namespace sandbar {

// find_named() for many names in one list, which must outlive it and stay as it is.
class NamedEntries {
 public:
  explicit NamedEntries(JsonView list) {
    for (const JsonView entry : list.items()) by_name_.emplace(entry["name"].text(), entry);
  }

  JsonView operator[](std::string_view name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? JsonView() : found->second;
  }

 private:
  std::unordered_map<std::string_view, JsonView> by_name_;
};

}  // namespace sandbar

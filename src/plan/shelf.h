#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace sandbar::plan {

enum class End : uint8_t { kOldest, kNewest };

// Names in the order in which they came, each at most once. No operation looks through them.
class Shelf {
 public:
  Shelf() = default;
  Shelf(const Shelf&) = delete;
  Shelf& operator=(const Shelf&) = delete;

  // A name that is here already keeps its place.
  void add(std::string_view name);
  void remove(std::string_view name);
  [[nodiscard]] std::optional<std::string> at(End end) const;

  [[nodiscard]] size_t size() const { return order_.size(); }

 private:
  std::list<std::string> order_;
  std::map<std::string_view, std::list<std::string>::iterator> places_;
};

}  // namespace sandbar::plan

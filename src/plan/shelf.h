#pragma once

#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace sandbar::plan {

// Names in the order in which they came, each at most once. Every operation takes constant time.
class Shelf {
 public:
  Shelf() = default;
  Shelf(const Shelf&) = delete;
  Shelf& operator=(const Shelf&) = delete;

  // A name that is here already keeps its place.
  void add(std::string_view name);
  void remove(std::string_view name);
  std::optional<std::string> take_oldest();
  std::optional<std::string> take_newest();

  [[nodiscard]] size_t size() const { return order_.size(); }

 private:
  std::list<std::string> order_;
  std::unordered_map<std::string_view, std::list<std::string>::iterator> places_;
};

}  // namespace sandbar::plan

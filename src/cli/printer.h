#pragma once

#include <span>
#include <string>
#include <vector>

#include "objects/kinds.h"

namespace sandbar::cli {

// "sandbox.agents.kruise.io/box", as kubectl names an object.
std::string full_name(const Kind& kind, std::string_view name);

// Lays objects out as `get -o <format>` shows them. The empty format is a table.
class Printer {
 public:
  Printer(const Kind& kind, std::string format, bool with_namespace);

  // A table's heading comes with the first call alone, and its columns only ever widen.
  std::string list(std::span<const Json> objects, Time now);
  std::string one(const Json& object, Time now);

 private:
  std::string table(std::span<const Json> objects, Time now);

  const Kind& kind_;
  std::string format_;
  std::vector<Column> columns_;
  std::vector<size_t> widths_;
  bool begun_ = false;
};

}  // namespace sandbar::cli

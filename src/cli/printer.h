#pragma once

#include <span>
#include <string>
#include <vector>

#include "objects/kinds.h"

namespace sandbar::cli {

// "sandbox.agents.kruise.io/box", as kubectl names an object.
std::string full_name(const Kind& kind, std::string_view name);

// "45s", "12m", "3h", "9d".
std::string short_age(Duration age);

// Any values, under a heading. Empty if there are none.
std::string table_of(const JsonArray& rows, std::vector<Column> columns, Time now);

// Lays objects out as `get -o <format>` shows them. The empty format is a table.
class Printer {
 public:
  Printer(const Kind& kind, std::string format, bool with_namespace);

  // A table's heading comes with the first call alone, and its columns only ever widen.
  std::string list(std::span<const Json> objects, Time now);
  std::string one(const Json& object, Time now);

 private:
  friend std::string table_of(const JsonArray& rows, std::vector<Column> columns, Time now);

  std::string table(std::span<const Json> objects, Time now);

  const Kind& kind_;
  std::string format_;
  std::vector<Column> columns_;
  std::vector<size_t> widths_;
  bool begun_ = false;
};

}  // namespace sandbar::cli

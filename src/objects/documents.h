#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace sandbar {

// Where a value, and each value inside it, was written.
struct Lines {
  size_t line = 0;
  std::string step;  // From its parent: a key, or "[index]".
  std::vector<Lines> inside;

  // Itself, if it has no such part.
  [[nodiscard]] const Lines& at(std::string_view next) const;
  // Of the longest path, such as spec.containers[0].name, that a message mentions.
  [[nodiscard]] size_t line_named_in(std::string_view message) const;
};

struct Document {
  Json value;
  Lines lines;
};

struct Documents {
  std::vector<Document> all;  // Without the empty ones.
  // What kubectl accepts in silence, though its author cannot have meant it.
  std::vector<std::string> warnings;
};

// Reads a user's file of YAML or JSON to the values that kubectl would. Errors and warnings name
// the line.
Result<Documents> read_documents(std::string_view bytes);

}  // namespace sandbar

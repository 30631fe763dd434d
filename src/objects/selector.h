#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace sandbar {

// A label selector. The empty one matches all.
class Selector {
 public:
  // kubectl's form: "a=b,c!=d,e in (f,g),h notin (i),j,!k".
  static Result<Selector> parse(std::string_view text);

  [[nodiscard]] bool matches(JsonView labels) const;
  // As it was given.
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  struct Term {
    std::string label;
    bool negated = false;
    std::vector<std::string> values;  // With none, the label need only exist.
  };
  static Result<Term> parse_term(std::string_view text);

  std::vector<Term> terms_;
  std::string text_;
};

}  // namespace sandbar

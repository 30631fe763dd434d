#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace sandbar::cli {

// One task of a run.
struct BatchRow {
  static constexpr size_t kMostRows = 1'000'000;
  // Linux takes no longer argument or variable.
  static constexpr size_t kMostBytes = size_t{128} << 10U;

  Json task;    // As POST /sandbar/v1/batches takes it.
  Json labels;  // Its `id` and `metadata`, which go into its result as they are.
};

// Reads JSON Lines as editors and exports save them: in UTF-8 or UTF-16, with any line ends, blank
// lines and comments, with a row over several lines, or as one array. `defaults` is a task that
// fills in what a row leaves out. Errors name the line.
Result<std::vector<BatchRow>> read_batch_rows(std::string_view bytes, const Json& defaults);

}  // namespace sandbar::cli

#pragma once

#include <cstdint>

#include "base/error.h"
#include "base/json.h"

namespace sandbar {

// Kubernetes quantities, as text ("512Mi", "250m", "1e3") or as numbers. Both round up, and refuse
// what is negative or does not fit.
Result<int64_t> quantity_units(JsonView quantity);
Result<int64_t> quantity_millis(JsonView quantity);

}  // namespace sandbar

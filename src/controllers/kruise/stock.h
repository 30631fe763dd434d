#pragma once

#include "controllers/context.h"
#include "controllers/stock.h"

namespace sandbar::kruise {

// The members of every SandboxSet.
class Stock : public sandbar::Stock {
 public:
  explicit Stock(const Context& context);
};

}  // namespace sandbar::kruise

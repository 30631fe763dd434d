#pragma once

#include <memory>

#include "controllers/context.h"

namespace sandbar {

// The controllers of one upstream system. Its constructor asks for every cache that it needs.
// Destruction stops it where it stands, as the loss of a leader's lease must.
class Dialect {
 public:
  virtual ~Dialect() = default;
  // Call it once the caches have filled.
  virtual void start() = 0;
};

namespace opensandbox {
std::unique_ptr<Dialect> make_dialect(const Context& context);
}  // namespace opensandbox
namespace agentsandbox {
std::unique_ptr<Dialect> make_dialect(const Context& context);
}  // namespace agentsandbox

}  // namespace sandbar

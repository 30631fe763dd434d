#include "controllers/dialect.h"

namespace sandbar::agentsandbox {

std::unique_ptr<Dialect> make_dialect(const Context& /*context*/) { return nullptr; }

}  // namespace sandbar::agentsandbox

#include "controllers/dialect.h"

namespace sandbar::opensandbox {

std::unique_ptr<Dialect> make_dialect(const Context& /*context*/) { return nullptr; }

}  // namespace sandbar::opensandbox

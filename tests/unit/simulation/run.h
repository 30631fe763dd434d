#pragma once

#include "simulation/stage.h"

namespace sandbar::simulation {

// One whole run, of which the seed decides everything. If `traced`, it prints each step, write and
// fault.
Outcome run(unsigned seed, bool traced);

}  // namespace sandbar::simulation

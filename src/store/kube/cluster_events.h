#pragma once

#include <memory>
#include <string>

#include "store/events.h"
#include "store/store.h"

namespace sandbar::kube {

// Writes Events in the background, one at a time. Repeats become one Event with a count, written at
// most every 10 s. Past 1,024 that wait, new ones are dropped and counted. `component` is what
// kubectl shows as their source. It needs create and patch on events.
std::unique_ptr<Events> open_events(Executor& executor, Store& store, std::string component);

}  // namespace sandbar::kube

#pragma once

#include "cli/data_dir.h"
#include "manager/router.h"
#include "store/cache.h"
#include "store/events.h"

namespace sandbar::cli {

inline constexpr std::string_view kEventsPath = "/sandbar/v1/events";
inline constexpr std::string_view kPodLogsPath = "/sandbar/v1/logs";

// The admin's routes for what a cluster would show through `kubectl describe` and `kubectl logs`.
void add_inspection_routes(manager::Router& router, Executor& executor, const DataDir& data_dir,
                           Caches& caches, const Events& events);

}  // namespace sandbar::cli

#pragma once

#include "manager/router.h"

namespace sandbar::manager {

// /ui and the files below it. They hold no data, so they need no key.
void add_dashboard_pages(Router& router);

}  // namespace sandbar::manager

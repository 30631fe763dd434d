#pragma once

#include "manager/router.h"

namespace sandbar::manager {

// GET /openapi.json: openapi.yaml, cut down to the routes that this router has. A route that the
// file lacks is listed too, with "x-undocumented".
void add_openapi_route(Router& router, std::string_view version);

}  // namespace sandbar::manager

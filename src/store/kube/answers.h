#pragma once

#include <string_view>

#include "objects/kinds.h"
#include "store/kube/client.h"

// Makes sense of what an API server sends. No I/O.
namespace sandbar::kube {

// Stands where an object was nested deeper than we read, so that one such object does not make its
// whole list unreadable. Nothing that holds it may be written back.
inline constexpr std::string_view kTooDeep = "sandbar.dev/nested-too-deeply-to-read";

Result<Json> parse_answer(std::string_view text);

// For any status but 2xx. `body` is usually a Status.
Reply read_refusal(const Request& request, int status, std::string_view body);

// Without managedFields, and with the apiVersion and kind that the items of a list may lack.
ObjectPtr to_object(const Kind& kind, Json json);

// Whether `have` has all that `want` has. A server adds defaults, and drops what is empty.
bool covers(JsonView have, JsonView want);

}  // namespace sandbar::kube

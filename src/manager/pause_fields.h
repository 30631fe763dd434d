#pragma once

#include <string_view>

#include "manager/requests.h"
#include "manager/router.h"

// What requests and replies say of pausing. See docs/state.md.
namespace sandbar::manager {

// In a request, the level that is asked for. In a reply, the level that was had.
inline constexpr std::string_view kLevelHeader = "X-Sandbar-State-Level";

// Checks a body against "pause", "resume", "retention", "refresh", "snapshot" or "fork".
Result<> conform_state_request(Json& body, std::string_view name);
// As kruise::read_retention() takes it. Empty if `seconds` is absent.
Result<std::string> read_retention_seconds(JsonView seconds);
// What is not to be had is the request's fault, and the SDKs show the message of a 400.
Error as_refusal(Error error);

// Create's autoPause, autoPauseMemory, autoResume and pausedRetentionSeconds.
Result<> read_pause_fields(JsonView body, Manner manner, kruise::Order& order);
// Fails if the pause that an order asks for at its deadline could not be had.
Result<> check_auto_pause(const Context& context, const kruise::Order& order);

// A listed sandbox's state, deadline and level.
void show_state(JsonObject& view, const Object& sandbox, Manner manner);
JsonObject lifecycle_of(const Object& sandbox);

}  // namespace sandbar::manager

#pragma once

#include <string>

#include "net/connect.h"

// How the agent's outcomes are told in the Connect protocol.
namespace sandbar::agent {

using net::FrameDecoder;
using net::message_frame;

// The last frame of a response.
std::string end_frame(const Result<>& outcome);

// {"code": "not_found", "message": ...}
std::string connect_error(const Error& error);
int connect_status(Code code);

}  // namespace sandbar::agent

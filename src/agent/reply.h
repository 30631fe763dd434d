#pragma once

#include "net/http_server.h"

// Answers that a page of any origin may read: tokens guard the agent, not cookies.
namespace sandbar::agent {

net::Headers headers_of_type(std::string_view content_type);

Task<> reply(net::Exchange& exchange, net::Response response);
Task<> reply(net::Exchange& exchange, int status, std::string json = {});
// As {code, message}.
Task<> refuse(net::Exchange& exchange, const Error& error);
Task<> answer_preflight(net::Exchange& exchange);

}  // namespace sandbar::agent

#include "agent/reply.h"

namespace sandbar::agent {
namespace {

void allow_any_origin(net::Headers& headers) {
  headers.set("Access-Control-Allow-Origin", "*");
  headers.set("Access-Control-Expose-Headers", "*");
}

}  // namespace

net::Headers headers_of_type(std::string_view content_type) {
  net::Headers headers;
  headers.add("Content-Type", content_type);
  allow_any_origin(headers);
  return headers;
}

Task<> reply(net::Exchange& exchange, net::Response response) {
  allow_any_origin(response.headers);
  (void)co_await exchange.respond(std::move(response));  // There is nobody left to tell.
}

Task<> reply(net::Exchange& exchange, int status, std::string json) {
  net::Response response{.status = status, .body = std::move(json)};
  if (!response.body.empty()) response.headers.add("Content-Type", "application/json");
  if (status == 429 || status == 503) response.headers.add("Retry-After", "1");
  return reply(exchange, std::move(response));
}

Task<> refuse(net::Exchange& exchange, const Error& error) {
  return reply(exchange, net::error_response(error));
}

Task<> answer_preflight(net::Exchange& exchange) {
  net::Response response{.status = 204};
  response.headers.add("Access-Control-Allow-Methods", "GET, HEAD, POST");
  response.headers.add("Access-Control-Allow-Headers",
                       exchange.request().headers.get("Access-Control-Request-Headers"));
  response.headers.add("Access-Control-Max-Age", "7200");
  return reply(exchange, std::move(response));
}

}  // namespace sandbar::agent

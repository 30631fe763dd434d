#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "net/http_client.h"
#include "net/tls.h"

namespace sandbar::cli {

inline constexpr std::string_view kObjectsPath = "/sandbar/v1/objects";

inline std::string object_path(std::string_view resource, std::string_view ns,
                               std::string_view name) {
  return fmt::format("{}/{}/{}/{}", kObjectsPath, resource, net::percent_encode(ns),
                     net::percent_encode(name));
}

inline net::RequestHead request_of(std::string method, std::string target) {
  return {.method = std::move(method), .target = std::move(target)};
}

// Calls the server at E2B_API_URL with E2B_API_KEY. An error status becomes an Error with the
// server's message.
class ApiClient {
 public:
  static Result<ApiClient> from_environment(net::Loop& loop);

  // One for a port of a sandbox, at E2B_SANDBOX_URL if that is set. It sends no key.
  [[nodiscard]] Result<ApiClient> for_sandbox(std::string_view id, uint16_t port) const;

  Task<Result<Json>> call(std::string method, std::string target, std::string body = {});
  Task<Result<Json>> call(net::RequestHead request, std::string body);
  // GETs every page of an E2B list. `target` has a query.
  Task<Result<JsonArray>> list(std::string target);
  // PUTs all that can be read from `file`.
  Task<Result<Json>> upload(std::string target, int file);
  // GETs into a file.
  Task<Result<>> download(std::string target, Path file);
  // GETs a stream with one JSON value a line, until it ends or `each` fails.
  Task<Result<>> follow(std::string target, const std::function<Result<>(JsonView)>& each);
  // The same for any request, but the stream's end is no failure.
  Task<Result<>> stream(std::string method, std::string target, std::string body,
                        const std::function<Result<>(JsonView)>& each);

  // A request whose response is still to be read.
  struct Reading {
    net::StreamPtr connection;
    std::unique_ptr<net::Call> call;
  };
  // Sends the head and `body`, or with no body the head alone.
  Task<Result<Reading>> send(net::RequestHead request, std::optional<std::string> body);
  // Waits for the response's head, and fails unless its status is `wanted`.
  Task<Result<>> expect(net::Call& call, int wanted = 200);
  // Both of those.
  Task<Result<Reading>> open(net::RequestHead request, std::string body = {}, int wanted = 200);

  [[nodiscard]] std::string_view scheme() const { return tls_ ? "https" : "http"; }
  [[nodiscard]] net::Loop& loop() const { return *loop_; }

 private:
  explicit ApiClient(net::Loop& loop) : loop_(&loop) {}

  static Result<ApiClient> at(net::Loop& loop, std::string_view variable_name, std::string url);
  Task<Result<net::StreamPtr>> connect();
  Task<Result<net::Response>> round_trip(net::RequestHead request, std::string body);
  [[nodiscard]] net::RequestHead addressed(net::RequestHead request) const;

  net::Loop* loop_;
  net::Address address_;
  std::optional<net::TlsClient> tls_;
  std::string prefix_;
  net::Headers headers_;
};

}  // namespace sandbar::cli

#pragma once

#include <functional>
#include <optional>
#include <string>

#include "net/http_client.h"
#include "net/tls.h"

namespace sandbar::cli {

inline constexpr std::string_view kObjectsPath = "/sandbar/v1/objects";

// Calls the server at E2B_API_URL with E2B_API_KEY. An error status becomes an Error with the
// server's message.
class ApiClient {
 public:
  static Result<ApiClient> from_environment(net::Loop& loop);

  Task<Result<Json>> call(std::string method, std::string target, std::string body = {});
  // PUTs all that can be read from `file`.
  Task<Result<Json>> upload(std::string target, int file);
  // GETs into a file.
  Task<Result<>> download(std::string target, Path file);
  // GETs a stream with one JSON value a line, until it ends or `each` fails.
  Task<Result<>> follow(std::string target, const std::function<Result<>(JsonView)>& each);
  // The same for any request, but the stream's end is no failure.
  Task<Result<>> stream(std::string method, std::string target, std::string body,
                        const std::function<Result<>(JsonView)>& each);

 private:
  explicit ApiClient(net::Loop& loop) : loop_(&loop) {}

  Task<Result<net::StreamPtr>> open();
  [[nodiscard]] net::RequestHead head(std::string method, std::string_view target) const;

  net::Loop* loop_;
  net::Address address_;
  std::optional<net::TlsClient> tls_;
  std::string prefix_;
  std::string key_;
};

}  // namespace sandbar::cli

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/json.h"
#include "net/http_client.h"
#include "net/loop.h"
#include "store/kube/config.h"

namespace sandbar::kube {

enum class Priority : uint8_t {
  kUrgent,      // Never waits: leases and watches.
  kNormal,      // Somebody waits for it.
  kBackground,  // Yields to the rest.
};

struct ClientOptions {
  // What stands before the slash is also the field manager.
  std::string user_agent = "sandbar";
  double qps = 0;  // No limit if 0 or less.
  int burst = 0;
  Duration connect_time = 10s;
  Duration request_time = 30s;    // For one attempt.
  Duration settle_time = 15s;     // How long to go on asking what became of a write in doubt.
  Duration watch_time = 5min;     // The server is asked to end a watch after one to two of these.
  Duration watch_silence = 150s;  // A healthy server sends a bookmark each minute.
};

struct Request {
  std::string method = "GET";
  std::string target;  // Such as "/version", encoded.
  std::string body;
  net::Headers headers;  // Accept and Content-Type are JSON's unless given.
  Priority priority = Priority::kNormal;
  // For metrics and messages, so no user's text.
  std::string verb = "get";
  std::string resource;
};

// A request's outcome, and what it takes to judge a failure.
struct Reply {
  Result<Json> body;
  int status = 0;  // 0 if there was no answer.
  // An attempt was sent whose effect is unknown: it broke off, timed out or met a server's fault.
  bool in_doubt = false;
  Json refusal;  // The server's Status, if it sent one.
};

// An answer whose body is yet to be read, on a connection of its own.
struct OpenCall {
  net::StreamPtr connection;
  std::unique_ptr<net::Call> call;  // After a 101, use its upgraded().
  net::ResponseHead head;
};

// HTTP to one API server: credentials, kept-alive connections, the rate limit, metrics, and a log
// line for each cause of failure. A request is sent again after a 429, and after a 401 if there are
// new credentials; a GET also if its connection breaks. It must outlive its tasks.
class Client {
 public:
  // Makes no request, so it works while the server is down.
  static Result<std::unique_ptr<Client>> make(net::Loop& loop, Config config,
                                              ClientOptions options);
  virtual ~Client() = default;

  // Any status but 2xx is an error, with the server's message.
  virtual Task<Reply> send(Request request) = 0;
  // For watches and upgrades. The reply's body is null; after 2xx or 101 the rest is in `out`.
  virtual Task<Reply> open(Request request, OpenCall& out) = 0;

  [[nodiscard]] virtual const ClientOptions& options() const = 0;
};

}  // namespace sandbar::kube

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/frames.h"
#include "agent/outbox.h"
#include "base/json.h"
#include "net/http_server.h"

// The Connect protocol, with the JSON codec and no compression: all that the SDKs use.
namespace sandbar::agent {

struct Call {
  const net::RequestHead& head;
  JsonView message;
  std::optional<Duration> timeout;
};

// The messages of a streamed request.
class MessageReader {
 public:
  MessageReader(net::Exchange& exchange, std::string_view shape);
  // Nothing at the end of the request.
  Task<Result<std::optional<Json>>> next();

 private:
  net::Exchange& exchange_;
  std::string_view shape_;
  FrameDecoder decoder_;
};

// The JSON text of a response.
using Answer = Result<std::string>;
inline constexpr const char* kEmptyMessage = "{}";

// Has one of the three handlers. A handler is cancelled at the call's deadline, and when its client
// is known to have gone.
struct Method {
  std::string_view path;
  std::string_view shape;  // See parse_message().
  std::function<Task<Answer>(const Call&)> unary;
  // Pushes frames, of which the first starts the keepalives. Its result ends the stream.
  std::function<Task<Result<>>(const Call&, Outbox&)> server_stream;
  std::string_view keepalive;
  std::function<Task<Result<>>(MessageReader&)> client_stream;
};

Task<> serve_rpc(Executor& executor, net::Exchange& exchange, const Method& method);

}  // namespace sandbar::agent

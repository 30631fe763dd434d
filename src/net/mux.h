#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "net/stream.h"

// Many connections to a sandbox's ports over one byte stream. docs/agent.md has the format.
namespace sandbar::net {

// The name in an HTTP Upgrade header.
inline constexpr std::string_view kMuxProtocol = "sandbar-mux";
inline constexpr size_t kMaxMuxStreams = 1024;
// What one direction of one stream may have sent that its reader has not taken.
inline constexpr size_t kMuxWindowBytes = size_t{256} << 10U;

class MuxSession;

// The host's end. It trusts nothing that the other end sends: a breach of the protocol ends the
// session. Streams may outlive it, and then fail.
class MuxDialer {
 public:
  // `in` and `out` may be one stream, and must outlive it. They may be left in any state by an
  // earlier dialer, whose streams the other end then closes.
  MuxDialer(Executor& executor, Stream& in, Stream& out);
  MuxDialer(const MuxDialer&) = delete;
  MuxDialer& operator=(const MuxDialer&) = delete;
  ~MuxDialer();

  // Fails with kRefused where nothing listens. Bound the wait with with_timeout().
  Task<Result<StreamPtr>> dial(uint16_t port);
  // False once the transport has ended or failed. To reconnect, make another dialer.
  [[nodiscard]] bool alive() const;

 private:
  std::shared_ptr<MuxSession> session_;
  TaskGroup tasks_;
};

using PortDialer = std::function<Task<Result<StreamPtr>>(uint16_t port)>;

// The sandbox's end. Joins each stream to what `dial` gives, until the transport ends or fails.
Task<> serve_mux(Executor& executor, Stream& in, Stream& out, PortDialer dial);

}  // namespace sandbar::net

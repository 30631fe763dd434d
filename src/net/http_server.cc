#include "net/http_server.h"

#include <sys/socket.h>

#include "base/async.h"
#include "base/log.h"
#include "net/server_exchange.h"

namespace sandbar::net {
namespace {

// Past the limit, this many connections at a time are told why. The rest are just closed.
constexpr size_t kRefusalsAtOnce = 64;
constexpr Duration kAcceptPause = 100ms;
constexpr int kAcceptsPerTurn = 32;

Task<Result<>> discard_input(Stream& stream) {
  Buffer buffer;
  while (true) {
    CO_TRY_ASSIGN(const size_t count, co_await stream.fill(buffer));
    if (count == 0) co_return {};
    buffer.consume(count);
  }
}

// Some clients send an empty line after a body.
Task<Result<>> await_request(BufferedStream& stream) {
  Buffer& buffer = stream.ahead();
  while (true) {
    buffer.consume(std::min(buffer.bytes().find_first_not_of("\r\n"), buffer.bytes().size()));
    if (!buffer.empty()) co_return {};
    CO_TRY_ASSIGN(const size_t count, co_await stream.read_ahead());
    if (count == 0) co_return Error{Code::kUnavailable};
  }
}

class ListeningServer final : public HttpServer {
 public:
  ListeningServer(Loop& loop, AsyncFd listener, Handler handler, ServerLimits limits)
      : loop_(loop), listener_(std::move(listener)), handler_(std::move(handler)), limits_(limits) {
    acceptor_.spawn(accept_forever());
  }

 private:
  Task<> accept_forever() {
    bool starved = false;
    while (true) {
      co_await listener_.readable();
      const Result<> accepted = accept_waiting();
      if (!accepted && !starved) log::warn("{}", accepted.error().message);
      starved = !accepted;
      // Out of descriptors, say. The listener stays readable, so waiting on it would spin.
      if (starved) co_await sleep_for(loop_, kAcceptPause);
    }
  }

  Result<> accept_waiting() {
    for (int i = 0; i < kAcceptsPerTurn; ++i) {
      Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (!socket && errno == EAGAIN) break;
      if (!socket && (errno == ECONNABORTED || errno == EINTR)) continue;
      if (!socket) return os_fail("accept a connection");
      TRY_ASSIGN(AsyncFd watched, AsyncFd::adopt(loop_, std::move(socket)));
      if (connections_.size() < limits_.connections) {
        connections_.spawn(serve(std::move(watched)));
      } else if (refusals_.size() < kRefusalsAtOnce) {
        refusals_.spawn(refuse(std::move(watched)));
      }
    }
    return {};
  }

  Task<> serve(AsyncFd fd) {
    using Next = ServerExchange::Next;
    FdStream socket(std::move(fd));
    BufferedStream stream(socket);
    Next next = Next::kAnotherRequest;
    for (Duration patience = limits_.head_time; next == Next::kAnotherRequest;
         patience = limits_.idle_time) {
      const Result<> begun = co_await with_timeout(loop_, patience, "idle", await_request(stream));
      if (!begun) co_return;
      // On the heap, so that an idle connection does not carry it.
      const auto exchange = std::make_unique<ServerExchange>(loop_, socket, stream, limits_);
      next = co_await exchange->run(handler_);
    }
    if (next == Next::kReset) {
      socket.reset_on_close();
    } else {
      co_await close_gently(stream);
    }
  }

  Task<> refuse(AsyncFd fd) {
    FdStream socket(std::move(fd));
    Response refusal = error_response(
        503, fmt::format("the server is at its limit of {} connections", limits_.connections));
    refusal.headers.add("Connection", "close");
    const std::string text =
        format_response_head(refusal.status, refusal.headers, Framing::of(refusal.body.size())) +
        refusal.body;
    (void)co_await socket.write(text);
    co_await close_gently(socket);
  }

  // Closing with input unread would send a reset, which can destroy the answer on its way.
  Task<> close_gently(Stream& stream) {
    stream.close_write();
    (void)co_await with_timeout(loop_, limits_.linger_time, "linger", discard_input(stream));
  }

  Loop& loop_;
  AsyncFd listener_;
  Handler handler_;
  ServerLimits limits_;
  TaskGroup connections_;
  TaskGroup refusals_;
  TaskGroup acceptor_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::start(Loop& loop, Fd listener, Handler handler,
                                                      ServerLimits limits) {
  TRY_ASSIGN(AsyncFd watched, AsyncFd::adopt(loop, std::move(listener)));
  return std::unique_ptr<HttpServer>(
      std::make_unique<ListeningServer>(loop, std::move(watched), std::move(handler), limits));
}

}  // namespace sandbar::net

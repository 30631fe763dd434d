#include "net/http_server.h"

#include <sys/socket.h>

#include <list>

#include "base/async.h"
#include "base/log.h"
#include "net/server_exchange.h"

namespace sandbar::net {
namespace {

// Past the limit, this many connections at a time are told why, unless that takes a handshake. The
// rest are just closed.
constexpr size_t kRefusalsAtOnce = 64;
constexpr Duration kAcceptPause = 100ms;
constexpr int kAcceptsPerTurn = 32;
// When draining begins, a request that is on its way has this long to arrive.
constexpr Duration kLastCall = 100ms;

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
  ListeningServer(Loop& loop, AsyncFd listener, Handler handler, ServerLimits limits,
                  StreamWrapper wrap)
      : loop_(loop),
        listener_(std::move(listener)),
        handler_(std::move(handler)),
        limits_(limits),
        wrap_(std::move(wrap)),
        settled_(loop) {
    acceptor_.spawn(accept_forever());
  }

  Task<size_t> drain(Duration limit) override {
    if (!std::exchange(draining_, true)) {
      acceptor_.cancel();
      (void)accept_waiting(static_cast<int>(limits_.connections));  // Closing would reset them.
      listener_.close();
    }
    (void)co_await with_timeout(loop_, limit, "drain", settle());
    const size_t cut_short = requests_;
    connections_.cancel();
    refusals_.cancel();
    co_return cut_short;
  }

 private:
  Task<Result<>> settle() {
    co_await sleep_for(loop_, kLastCall);
    idle_closed_ = true;
    for (Slot<Result<>>* waiting : idle_) waiting->set(Error{Code::kUnavailable});
    co_await next_turn(loop_);  // A request that has just come is not yet counted.
    while (requests_ > 0) co_await settled_.wait();
    // A closing connection may hold an answer that its client has yet to read.
    for (int i = 0; i < 100 && connections_.size() > 0; ++i) co_await sleep_for(loop_, 10ms);
    co_return {};
  }

  // Fails if no request begins in time, or the server drains.
  Task<Result<>> idle(BufferedStream& stream, Duration patience) {
    if (idle_closed_) co_return Error{Code::kUnavailable};
    Slot<Result<>> outcome(loop_);
    const auto entry = idle_.insert(idle_.end(), &outcome);
    const Subscription listed([this, entry] { idle_.erase(entry); });
    const Subscription timer =
        loop_.call_after(patience, [&outcome] { outcome.set(Error{Code::kTimeout}); });
    TaskGroup reader;
    reader.spawn(fill_slot(outcome, await_request(stream)));
    co_return co_await outcome.take();
  }

  Task<> accept_forever() {
    bool starved = false;
    while (true) {
      co_await listener_.readable();
      const Result<> accepted = accept_waiting(kAcceptsPerTurn);
      if (!accepted && !starved) log::warn("{}", accepted.error().message);
      starved = !accepted;
      // Out of descriptors, say. The listener stays readable, so waiting on it would spin.
      if (starved) co_await sleep_for(loop_, kAcceptPause);
    }
  }

  Result<> accept_waiting(int most) {
    for (int i = 0; i < most; ++i) {
      Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (!socket && errno == EAGAIN) break;
      if (!socket && (errno == ECONNABORTED || errno == EINTR)) continue;
      if (!socket) return os_fail("accept a connection");
      TRY_ASSIGN(AsyncFd watched, AsyncFd::adopt(loop_, std::move(socket)));
      if (connections_.size() < limits_.connections) {
        connections_.spawn(serve(std::move(watched)));
      } else if (!wrap_ && refusals_.size() < kRefusalsAtOnce) {
        refusals_.spawn(refuse(std::move(watched)));
      }
    }
    return {};
  }

  Task<> serve(AsyncFd fd) {
    using Next = ServerExchange::Next;
    FdStream socket(std::move(fd));
    StreamPtr wrapped;
    if (wrap_) {
      Result<StreamPtr> shaken =
          co_await with_timeout(loop_, limits_.handshake_time, "handshake", wrap_(socket));
      if (!shaken) {
        log::debug("{}", shaken.error().message);
        co_return;
      }
      wrapped = std::move(*shaken);
    }
    BufferedStream stream(wrapped ? *wrapped : socket);
    Next next = Next::kAnotherRequest;
    for (Duration patience = limits_.head_time; next == Next::kAnotherRequest;
         patience = limits_.idle_time) {
      const Result<> begun = co_await idle(stream, patience);
      if (!begun) co_return;
      ++requests_;
      const Subscription counted([this] {
        if (--requests_ == 0) settled_.notify();
      });
      // On the heap, so that an idle connection does not carry it.
      const auto exchange =
          std::make_unique<ServerExchange>(loop_, socket, stream, limits_, draining_);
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
  StreamWrapper wrap_;
  bool draining_ = false;
  bool idle_closed_ = false;
  size_t requests_ = 0;  // Under way.
  Signal settled_;
  std::list<Slot<Result<>>*> idle_;
  TaskGroup connections_;
  TaskGroup refusals_;
  TaskGroup acceptor_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::start(Loop& loop, Fd listener, Handler handler,
                                                      ServerLimits limits, StreamWrapper wrap) {
  TRY_ASSIGN(AsyncFd watched, AsyncFd::adopt(loop, std::move(listener)));
  return std::unique_ptr<HttpServer>(std::make_unique<ListeningServer>(
      loop, std::move(watched), std::move(handler), limits, std::move(wrap)));
}

}  // namespace sandbar::net

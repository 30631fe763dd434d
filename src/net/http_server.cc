#include "net/http_server.h"

#include <sys/socket.h>

#include <list>

#include "base/async.h"
#include "base/log.h"
#include "net/client_wait.h"
#include "net/server_exchange.h"

namespace sandbar::net {
namespace {

// Past the limit a connection is told why, unless that takes a handshake. This many at a time are
// kept open until they have read it.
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
        room_(loop, limits_),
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
    for (ClientWait* waiting : idle_) waiting->end(Error{Code::kUnavailable});
    co_await next_turn(loop_);  // A request that has just come is not yet counted.
    while (requests_ > 0) co_await settled_.wait();
    // A closing connection may hold an answer that its client has yet to read.
    for (int i = 0; i < 100 && connections_.size() > 0; ++i) co_await sleep_for(loop_, 10ms);
    co_return {};
  }

  // Fails if no request begins in time, or the server drains.
  Task<Result<>> idle(WaitingRoom::Guest& guest, BufferedStream& stream, Duration patience) {
    if (idle_closed_ || guest.dismissed) co_return Error{Code::kUnavailable};
    ClientWait wait(guest);
    const auto entry = idle_.insert(idle_.end(), &wait);
    const Subscription listed([this, entry] { idle_.erase(entry); });
    co_return co_await wait.run("await a request", patience, await_request(stream));
  }

  Task<Result<>> shake_hands(FdStream& socket, StreamPtr& wrapped) {
    CO_TRY_ASSIGN(wrapped, co_await wrap_(socket));
    co_return {};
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
      if (connections_.size() < limits_.connections || room_.dismiss_one()) {
        connections_.spawn(serve(std::move(watched)));
      } else if (!wrap_) {
        refusals_.spawn(refuse(std::move(watched)));
      }
    }
    return {};
  }

  Task<> serve(AsyncFd fd) {
    using Next = ServerExchange::Next;
    FdStream socket(std::move(fd));
    WaitingRoom::Guest guest{room_};
    StreamPtr wrapped;
    if (wrap_) {
      ClientWait wait(guest);
      const Result<> shaken =
          co_await wait.run("handshake", limits_.handshake_time, shake_hands(socket, wrapped));
      if (!shaken) {
        log::debug("{}", shaken.error().message);
        co_return;
      }
    }
    BufferedStream stream(wrapped ? *wrapped : socket);
    Next next = Next::kAnotherRequest;
    for (Duration patience = limits_.head_time; next == Next::kAnotherRequest;
         patience = limits_.idle_time) {
      const Result<> begun = co_await idle(guest, stream, patience);
      if (!begun) co_return;
      ++requests_;
      const Subscription counted([this] {
        if (--requests_ == 0) settled_.notify();
      });
      // On the heap, so that an idle connection does not carry it.
      const auto exchange =
          std::make_unique<ServerExchange>(loop_, socket, stream, guest, limits_, draining_);
      next = co_await exchange->run(handler_);
    }
    if (next == Next::kReset) {
      socket.reset_on_close();
      co_return;
    }
    // Closing with input unread would send a reset, which can destroy the answer on its way.
    stream.close_write();
    ClientWait wait(guest);
    (void)co_await wait.run("linger", limits_.linger_time, discard_input(stream));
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
    socket.close_write();
    if (refusals_.size() > kRefusalsAtOnce) co_return;
    (void)co_await with_timeout(loop_, limits_.linger_time, "linger", discard_input(socket));
  }

  Loop& loop_;
  AsyncFd listener_;
  Handler handler_;
  ServerLimits limits_;
  StreamWrapper wrap_;
  WaitingRoom room_;
  bool draining_ = false;
  bool idle_closed_ = false;
  size_t requests_ = 0;  // Under way.
  Signal settled_;
  std::list<ClientWait*> idle_;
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

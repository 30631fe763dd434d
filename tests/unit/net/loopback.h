#pragma once

#include <sys/socket.h>

#include <stdexcept>

#include "base/async.h"
#include "net/http_client.h"
#include "net/http_server.h"
#include "support/helpers.h"

namespace sandbar::net {

inline bool holds(std::string_view text, std::string_view fragment) {
  return text.find(fragment) != std::string_view::npos;
}

// Tests over real sockets, written as straight lines: each step runs the loop until it is over.
class LoopbackTest : public testing::Test {
 protected:
  static constexpr Duration kPatience = 60s;

  // Throws if the task never ends.
  template <class T>
  T finish(Task<T> task) {
    std::optional<T> result;
    TaskGroup group;
    group.spawn(keep(result, std::move(task)));
    const Subscription deadline = loop.call_after(kPatience, [this] { loop.stop(); });
    loop.run();
    if (!result) throw std::runtime_error("the task never ended");
    return std::move(*result);
  }

  void run_for(Duration span) {
    const Subscription timer = loop.call_after(span, [this] { loop.stop(); });
    loop.run();
  }

  void run_until(const std::function<bool()>& condition) {
    for (const Time limit = loop.now() + kPatience; !condition(); run_for(1ms)) {
      if (loop.now() > limit) throw std::runtime_error("the condition never held");
    }
  }

  struct Server {
    Address address;
    std::unique_ptr<HttpServer> http;
  };
  Server serve(Handler handler, ServerLimits limits = {}, StreamWrapper wrap = {}) {
    Fd listener = listen({"127.0.0.1", 0}).value();
    Address address = local_address(listener.get()).value();
    return {std::move(address), HttpServer::start(loop, std::move(listener), std::move(handler),
                                                  limits, std::move(wrap))
                                    .value()};
  }

  // A listener whose connections the test plays by hand.
  struct RawServer {
    Address address;
    AsyncFd listener;
  };
  RawServer serve_raw() {
    Fd listener = listen({"127.0.0.1", 0}).value();
    Address address = local_address(listener.get()).value();
    return {std::move(address), AsyncFd::adopt(loop, std::move(listener)).value()};
  }
  StreamPtr accept(RawServer& server) {
    Fd socket;
    run_until([&] {
      socket = Fd(::accept4(server.listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      return static_cast<bool>(socket);
    });
    return stream_of(loop, std::move(socket)).value();
  }

  StreamPtr dial(const Address& address) { return finish(connect_to_ip(loop, address)).value(); }
  void send(Stream& stream, std::string_view bytes) { finish(stream.write(bytes)).value(); }

  // Up to and including `end`, or until the stream ends or breaks.
  std::string receive_through(Stream& stream, std::string_view end) {
    return finish(read_through(stream, end));
  }
  std::string receive_head(Stream& stream) { return receive_through(stream, "\r\n\r\n"); }
  std::string receive_all(Stream& stream) { return receive_through(stream, ""); }

  // Sends raw bytes, and gives all that comes back before the server closes.
  std::string converse(const Address& address, std::string_view bytes) {
    const StreamPtr stream = dial(address);
    send(*stream, bytes);
    return receive_all(*stream);
  }

  Response ask(Stream& stream, RequestHead request, std::string_view body = {}) {
    return finish(round_trip(stream, std::move(request), body, size_t{64} << 20U)).value();
  }
  Response ask(const Address& address, RequestHead request, std::string_view body = {}) {
    return ask(*dial(address), std::move(request), body);
  }

  static RequestHead request(std::string method, std::string target,
                             const std::vector<Headers::Field>& fields = {}) {
    RequestHead head{std::move(method), std::move(target)};
    for (const auto& [name, value] : fields) head.headers.add(name, value);
    return head;
  }

  Loop loop;

 private:
  template <class T>
  Task<> keep(std::optional<T>& result, Task<T> task) {
    result.emplace(co_await task);
    loop.stop();
  }

  static Task<std::string> read_through(Stream& stream, std::string_view end) {
    std::string text;
    std::string piece(end.empty() ? Buffer::kCapacity : 1, '\0');
    while (end.empty() || !text.ends_with(end)) {
      const Result<size_t> count = co_await stream.read(piece);
      if (!count || *count == 0) break;
      text.append(piece, 0, *count);
    }
    co_return text;
  }
};

// Answers with each piece of the request's body as it comes.
inline Task<Result<>> echo_pieces(Exchange& exchange) {
  CO_TRY(co_await exchange.start(200, Headers(), std::nullopt));
  while (true) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await exchange.read());
    if (piece.empty()) co_return co_await exchange.finish();
    CO_TRY(co_await exchange.write(piece));
  }
}

// Writes `total` bytes, counting in `written` how far it has come.
inline Task<> write_plenty(Stream& stream, size_t total, size_t& written) {
  const std::string block(Buffer::kCapacity, 'x');
  while (written < total) {
    const Result<> sent = co_await stream.write(block);
    if (!sent) co_return;
    written += block.size();
  }
}

}  // namespace sandbar::net

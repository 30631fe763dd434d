#include "agent/rpc.h"

#include "agent/bounds.h"
#include "agent/message.h"
#include "agent/reply.h"
#include "agent/waits.h"

namespace sandbar::agent {
namespace {

constexpr std::string_view kUnaryType = "application/json";

Result<std::optional<Duration>> timeout_of(const net::RequestHead& head) {
  const std::string_view text = head.headers.get("Connect-Timeout-Ms");
  const auto count = parse_number<uint64_t>(text);
  if (text.empty() || count == 0U) return std::optional<Duration>();
  if (!count || text.size() > 10) {
    return fail(Code::kInvalid, "Connect-Timeout-Ms must be at most 10 digits, not {}",
                quote(text));
  }
  return std::optional<Duration>(std::chrono::milliseconds(*count));
}

Duration keepalive_interval(const net::RequestHead& head) {
  const auto seconds = parse_number<uint16_t>(head.headers.get("Keepalive-Ping-Interval"));
  return seconds > 0 ? std::chrono::seconds(*seconds) : 90s;
}

Error deadline_passed(Duration timeout) {
  return fail(Code::kTimeout, "the deadline of {} ms has passed", timeout / 1ms);
}

// Runs `task` until the deadline, if there is one.
template <class T>
Task<Result<T>> until_deadline(Executor& executor, std::optional<Duration> timeout,
                               Task<Result<T>> task) {
  if (!timeout) return task;
  return with_timeout(executor, *timeout, "serve the call", std::move(task));
}

Task<Answer> client_leaves(net::Exchange& exchange) {
  co_await exchange.disconnected();
  co_return fail(Code::kUnavailable, "the client has gone");
}

Task<Answer> run_unary(Executor& executor, net::Exchange& exchange, const Method& method) {
  CO_TRY_ASSIGN(const auto timeout, timeout_of(exchange.request()));
  CO_TRY_ASSIGN(std::string body, co_await exchange.read_body(kMaxMessageBytes));
  CO_TRY_ASSIGN(const Json message, parse_message(std::exchange(body, {}), method.shape));
  const Call call{exchange.request(), message, timeout};
  co_return co_await first_of(executor, until_deadline(executor, timeout, method.unary(call)),
                              client_leaves(exchange));
}

Task<> serve_unary(Executor& executor, net::Exchange& exchange, const Method& method) {
  Answer answer = co_await run_unary(executor, exchange, method);
  if (answer) {
    co_await reply(exchange, 200, std::move(*answer));
  } else {
    co_await reply(exchange, connect_status(answer.error().code), connect_error(answer.error()));
  }
}

Task<> reply_with_frames(net::Exchange& exchange, std::string frames) {
  return reply(exchange,
               {.headers = headers_of_type(net::kConnectStreamType), .body = std::move(frames)});
}

Task<Result<>> run_client_stream(Executor& executor, net::Exchange& exchange,
                                 const Method& method) {
  CO_TRY_ASSIGN(const auto timeout, timeout_of(exchange.request()));
  MessageReader reader(exchange, method.shape);
  co_return co_await until_deadline(executor, timeout, method.client_stream(reader));
}

Task<> serve_client_stream(Executor& executor, net::Exchange& exchange, const Method& method) {
  const Result<> outcome = co_await run_client_stream(executor, exchange, method);
  std::string frames = (outcome ? message_frame(kEmptyMessage) : "") + end_frame(outcome);
  co_await reply_with_frames(exchange, std::move(frames));
}

Task<Result<std::optional<Json>>> read_only_message(net::Exchange& exchange, const Method& method) {
  MessageReader reader(exchange, method.shape);
  CO_TRY_ASSIGN(auto message, co_await reader.next());
  CO_TRY_ASSIGN(const auto another, co_await reader.next());
  if (!message || another) co_return fail(Code::kInvalid, "the request must hold one message");
  co_return std::move(message);
}

Task<> close_after(Task<Result<>> producer, Outbox& outbox) { outbox.close(co_await producer); }

// Sends all that arrives in `outbox`, until it is closed or the client cannot be written to.
Task<> deliver(Executor& executor, net::Exchange& exchange, const Method& method, Outbox& outbox) {
  const Duration interval = keepalive_interval(exchange.request());
  Result<> sent =
      co_await exchange.start(200, headers_of_type(net::kConnectStreamType), std::nullopt);
  Subscription keepalive;
  while (sent) {
    while (outbox.backlog() == 0 && !outbox.outcome()) co_await outbox.changed();
    keepalive = {};
    std::string frames = outbox.take();
    const auto outcome = outbox.outcome();
    if (outcome) frames += end_frame(*outcome);
    sent = co_await exchange.write(frames);
    if (outcome && sent) {
      (void)co_await exchange.finish();
      co_return;
    }
    keepalive =
        executor.call_after(interval, [&] { outbox.push(message_frame(method.keepalive)); });
  }
}

// Fails only before the response has begun.
Task<Result<>> run_server_stream(Executor& executor, net::Exchange& exchange,
                                 const Method& method) {
  CO_TRY_ASSIGN(const auto timeout, timeout_of(exchange.request()));
  CO_TRY_ASSIGN(const auto message, co_await read_only_message(exchange, method));
  const Call call{exchange.request(), message.value(), timeout};
  Outbox outbox(executor);
  // Set before the handler runs, so that it fires before any timer that the handler sets with it.
  Subscription deadline;
  if (timeout) {
    deadline = executor.call_after(*timeout, [&] { outbox.close(deadline_passed(*timeout)); });
  }
  TaskGroup producer;
  producer.spawn(close_after(method.server_stream(call, outbox), outbox));
  co_await either(executor, deliver(executor, exchange, method, outbox), exchange.disconnected());
  co_return {};
}

Task<> serve_server_stream(Executor& executor, net::Exchange& exchange, const Method& method) {
  const Result<> begun = co_await run_server_stream(executor, exchange, method);
  if (!begun) co_await reply_with_frames(exchange, end_frame(begun));
}

}  // namespace

MessageReader::MessageReader(net::Exchange& exchange, std::string_view shape)
    : exchange_(exchange), shape_(shape), decoder_(kMaxMessageBytes) {}

Task<Result<std::optional<Json>>> MessageReader::next() {
  for (;;) {
    CO_TRY_ASSIGN(const auto text, decoder_.next());
    if (text) {
      CO_TRY_ASSIGN(Json message, parse_message(*text, shape_));
      co_return std::optional<Json>(std::in_place, std::move(message));
    }
    CO_TRY_ASSIGN(const std::string_view piece, co_await exchange_.read());
    if (piece.empty()) break;
    decoder_.feed(piece);
  }
  if (decoder_.mid_frame()) co_return fail(Code::kInvalid, "the request ends inside a frame");
  co_return std::optional<Json>();
}

Task<> serve_rpc(Executor& executor, net::Exchange& exchange, const Method& method) {
  const net::Headers& headers = exchange.request().headers;
  const std::string_view wanted = method.unary ? kUnaryType : net::kConnectStreamType;
  if (!equal_ignoring_case(trim(cut(headers.get("Content-Type"), ';').first), wanted)) {
    return reply(exchange,
                 net::error_response(415, fmt::format("Content-Type must be {}", wanted)));
  }
  if (const auto coding =
          headers.get(method.unary ? "Content-Encoding" : "Connect-Content-Encoding");
      !coding.empty() && coding != "identity") {
    const Error refusal =
        fail(Code::kUnsupported,
             "calls cannot be compressed: the only encoding is identity, not {}", quote(coding));
    if (!method.unary) return reply_with_frames(exchange, end_frame(refusal));
    return reply(exchange, connect_status(refusal.code), connect_error(refusal));
  }
  if (method.unary) return serve_unary(executor, exchange, method);
  if (method.client_stream) return serve_client_stream(executor, exchange, method);
  return serve_server_stream(executor, exchange, method);
}

}  // namespace sandbar::agent

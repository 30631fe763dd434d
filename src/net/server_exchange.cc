#include "net/server_exchange.h"

#include "base/log.h"

namespace sandbar::net {
namespace {

// An unread body up to this size is discarded to keep its connection.
constexpr size_t kDrainBytes = size_t{256} << 10U;

// Leaves handlers one form of target to judge: a path, and one Host.
Result<> normalise_target(RequestHead& request) {
  if (request.headers.count("Host") > 1) return fail(Code::kInvalid, "more than one Host header");
  std::string& target = request.target;
  if (target.starts_with('/') || request.method == "CONNECT") return {};
  if (target == "*" && request.method == "OPTIONS") return {};
  if (!target.starts_with("http://") && !target.starts_with("https://")) {
    return fail(Code::kInvalid, "the request's target {} is not a path", quote(target));
  }
  const size_t host = target.find("//") + 2;
  const size_t path = target.find_first_of("/?", host);
  request.headers.set("Host", target.substr(host, path - host));
  target.erase(0, path);
  if (!target.starts_with('/')) target.insert(0, "/");
  return {};
}

int status_for_bad_head(Code code) {
  if (code == Code::kTooLarge) return 431;
  return code == Code::kTimeout ? 408 : 400;
}

Error already_answered() { return fail(Code::kInternal, "the request has been answered already"); }

}  // namespace

ServerExchange::ServerExchange(Executor& executor, FdStream& socket, BufferedStream& stream,
                               const ServerLimits& limits, const bool& draining)
    : executor_(executor),
      socket_(socket),
      stream_(stream),
      limits_(limits),
      draining_(draining),
      reader_(stream),
      writer_(executor, stream) {}

Task<ServerExchange::Next> ServerExchange::run(const Handler& handler) {
  const Result<> received = co_await with_timeout(executor_, limits_.head_time,
                                                  "read the request's head", read_request());
  if (!received) {
    const Error& error = received.error();
    keep_alive_ = false;
    (void)co_await respond(error_response(status_for_bad_head(error.code), error.message));
    co_return Next::kClose;
  }
  try {
    co_await handler(*this);
  } catch (const std::exception& error) {
    log::error("the handler of {} {} threw: {}", request_.method, quote(request_.path()),
               error.what());
  }
  co_return co_await conclude();
}

Task<Result<>> ServerExchange::read_request() {
  CO_TRY_ASSIGN(MessageHead head,
                co_await reader_.read_head(MessageKind::kRequest, limits_.head_bytes));
  request_ = {std::move(head.method), std::move(head.target), std::move(head.headers)};
  http_1_0_ = head.http_1_0;
  // What follows a refused CONNECT was meant for the tunnel, and is no request.
  keep_alive_ = head.keep_alive && request_.method != "CONNECT";
  awaits_invitation_ =
      !http_1_0_ && !reader_.done() && request_.headers.lists("Expect", "100-continue");
  co_return normalise_target(request_);
}

Task<ServerExchange::Next> ServerExchange::conclude() {
  if (!writer_.started()) {
    (void)co_await respond(error_response(500, "the server failed to answer this request"));
  }
  if (!writer_.finished()) {
    (void)co_await writer_.flush();
    co_return ends_by_close_ ? Next::kReset : Next::kClose;
  }
  if (!keep_alive_) co_return Next::kClose;
  if (reader_.done()) co_return Next::kAnotherRequest;
  const Result<std::string> rest = co_await with_timeout(
      executor_, limits_.linger_time, "discard the body", reader_.read_all(kDrainBytes));
  co_return rest ? Next::kAnotherRequest : Next::kClose;
}

Task<Result<>> ServerExchange::invite_body() {
  if (!std::exchange(awaits_invitation_, false) || writer_.started()) co_return {};
  co_return co_await writer_.write_interim("HTTP/1.1 100 Continue\r\n\r\n");
}

Task<Result<std::string_view>> ServerExchange::read() {
  if (awaits_invitation_) CO_TRY(co_await invite_body());
  co_return co_await reader_.read();
}

Task<Result<std::string>> ServerExchange::read_body(size_t limit) {
  CO_TRY(reader_.check_size(limit));
  CO_TRY(co_await invite_body());
  Result<std::string> body = co_await with_timeout(
      executor_, limits_.body_time, "read the request's body", reader_.read_all(limit));
  if (!body) keep_alive_ = false;
  co_return body;
}

Result<> ServerExchange::begin_response(int status, Headers headers,
                                        std::optional<uint64_t> length) {
  if (writer_.started()) return already_answered();
  Framing framing = Framing::of(length);
  if (status == 204 || status == 304) framing = {};
  if (framing.kind == Framing::Kind::kChunks && http_1_0_) {
    framing.kind = Framing::Kind::kClose;
    ends_by_close_ = true;
  }
  // Nobody can tell whether a client that was never invited will send its body.
  if (draining_ || ends_by_close_ || awaits_invitation_ || reader_.failed() ||
      headers.lists("Connection", "close")) {
    keep_alive_ = false;
  }
  if (!keep_alive_ || http_1_0_) headers.set("Connection", keep_alive_ ? "keep-alive" : "close");
  writer_.start(format_response_head(status, headers, framing),
                request_.method == "HEAD" ? Framing() : framing);
  return {};
}

Task<Result<>> ServerExchange::respond(Response response) {
  if (!reader_.check_size(kDrainBytes)) keep_alive_ = false;
  CO_TRY(begin_response(response.status, std::move(response.headers), response.body.size()));
  CO_TRY(co_await writer_.write(response.body));
  co_return co_await writer_.finish();
}

Task<Result<>> ServerExchange::start(int status, Headers headers, std::optional<uint64_t> length) {
  CO_TRY(begin_response(status, std::move(headers), length));
  writer_.flush_soon();
  co_return {};
}

Task<Result<Stream*>> ServerExchange::upgrade(int status, Headers headers) {
  if (writer_.started()) co_return already_answered();
  keep_alive_ = false;
  if (status == 101 && !headers.has("Connection")) headers.add("Connection", "Upgrade");
  writer_.start(format_response_head(status, headers, Framing()), Framing());
  CO_TRY(co_await writer_.finish());
  co_return static_cast<Stream*>(&stream_);
}

}  // namespace sandbar::net

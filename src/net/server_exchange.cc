#include "net/server_exchange.h"

#include "base/log.h"
#include "net/conduit.h"

namespace sandbar::net {
namespace {

// An unread body up to this size is discarded to keep its connection.
constexpr size_t kDrainBytes = size_t{256} << 10U;
constexpr size_t kReplySliceBytes = size_t{1} << 20U;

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
  if (code == Code::kExhausted) return 503;
  return code == Code::kTimeout ? 408 : 400;
}

Error already_answered() { return fail(Code::kInternal, "the request has been answered already"); }

}  // namespace

ServerExchange::ServerExchange(Executor& executor, FdStream& socket, BufferedStream& stream,
                               WaitingRoom::Guest& guest, const ServerLimits& limits,
                               const bool& draining)
    : socket_(socket),
      stream_(stream),
      guest_(guest),
      limits_(limits),
      draining_(draining),
      reader_(stream),
      writer_(executor, stream) {}

Task<ServerExchange::Next> ServerExchange::run(const Handler& handler) {
  ClientWait head(guest_);
  head.hold(limits_.head_bytes);
  const Result<> received =
      co_await head.run("read the request's head", limits_.head_time, read_request());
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
    (void)co_await deliver(writer_.flush(), 0, limits_.reply_time);
    co_return ends_by_close_ || unread_ ? Next::kReset : Next::kClose;
  }
  if (!keep_alive_) co_return Next::kClose;
  if (reader_.done()) co_return Next::kAnotherRequest;
  ClientWait wait(guest_);
  std::string rest;
  const Result<> discarded = co_await wait.run("discard the body", limits_.linger_time,
                                               read_whole(wait, rest, kDrainBytes));
  co_return discarded ? Next::kAnotherRequest : Next::kClose;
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
  ClientWait wait(guest_);
  std::string body;
  const Result<> arrived = co_await wait.run("read the request's body", limits_.body_time,
                                             read_whole(wait, body, limit));
  if (arrived) co_return body;
  keep_alive_ = false;
  co_return arrived.error();
}

Task<Result<>> ServerExchange::read_whole(ClientWait& wait, std::string& body, size_t limit) {
  CO_TRY(reader_.check_size(limit));
  while (true) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await read());
    if (piece.empty()) co_return {};
    if (piece.size() > limit - body.size()) {
      co_return fail(Code::kTooLarge, "the body is larger than the limit of {} bytes", limit);
    }
    body += piece;
    wait.hold(body.capacity());
  }
}

Task<Result<>> ServerExchange::deliver(Task<Result<>> writing, size_t bytes,
                                       std::optional<Duration> limit) {
  ClientWait wait(guest_);
  // Any connection may hold a buffer, so a stream that is passed on is never cut for its memory.
  if (bytes > Buffer::kCapacity) wait.hold(bytes);
  Result<> sent = co_await wait.run("send the response", limit, std::move(writing));
  if (sent.failed_with(Code::kTimeout) || sent.failed_with(Code::kExhausted)) unread_ = true;
  co_return sent;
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
  // In slices, so that a client which reads slowly is not taken for one that has stopped.
  size_t sent = 0;
  while (sent < response.body.size()) {
    const std::string_view slice = std::string_view(response.body).substr(sent, kReplySliceBytes);
    CO_TRY(co_await deliver(writer_.write(slice), response.body.size(), limits_.reply_time));
    sent += slice.size();
  }
  co_return co_await deliver(writer_.finish(), 0, limits_.reply_time);
}

Task<Result<>> ServerExchange::write(std::string_view piece) {
  return deliver(writer_.write(piece), piece.size(), std::nullopt);
}

Task<Result<bool>> ServerExchange::write_from(AsyncFd& socket, uint64_t bytes) {
  AsyncFd* client = stream_.bare_socket();
  const auto conduit =
      client != nullptr && writer_.bytes_due() >= bytes ? Conduit::open() : nullptr;
  if (!conduit) co_return false;
  CO_TRY(co_await deliver(writer_.flush(), 0, std::nullopt));
  while (bytes > 0) {
    CO_TRY_ASSIGN(const size_t count, co_await conduit->fill(socket, bytes));
    CO_TRY(co_await deliver(conduit->drain(*client), 0, std::nullopt));
    writer_.note_written(count);
    bytes -= count;
  }
  co_return true;
}

Task<Result<>> ServerExchange::finish() { return deliver(writer_.finish(), 0, std::nullopt); }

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

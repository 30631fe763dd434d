#include "net/proxy.h"

#include <algorithm>
#include <array>

#include "base/async.h"
#include "net/http_client.h"

namespace sandbar::net {
namespace {

// Servers close idle connections after a second at the soonest. A request that cannot be sent twice
// stays clear of that race.
constexpr Duration kSafelyFresh = 750ms;

void drop_hop_by_hop(Headers& headers) {
  constexpr std::array<std::string_view, 10> kAlways{
      "Connection",       "Expect", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
      "Proxy-Connection", "TE",     "Trailer",    "Transfer-Encoding",  "Upgrade"};
  // A bound on the names keeps a hostile head from costing quadratic time.
  constexpr size_t kMaxNamed = 32;
  std::vector<std::string> named;
  for (const auto& [name, value] : headers.fields()) {
    if (!equal_ignoring_case(name, "Connection")) continue;
    if (value == "keep-alive") continue;  // The usual one, which is dropped anyway.
    for (const std::string_view item : split(value, ',')) {
      if (named.size() < kMaxNamed) named.emplace_back(trim(item));
    }
  }
  for (const std::string& name : named) headers.erase(name);
  for (const std::string_view name : kAlways) headers.erase(name);
}

// Drops what concerns only the last hop, except the offer or acceptance of an upgrade.
void prepare_next_hop(Headers& headers, bool upgrading) {
  const std::string protocol(headers.get("Upgrade"));
  drop_hop_by_hop(headers);
  if (!upgrading) return;
  headers.add("Connection", "Upgrade");
  headers.add("Upgrade", protocol);
}

// Nothing if the body is chunked.
std::optional<uint64_t> body_length(const Headers& headers) {
  if (headers.has("Transfer-Encoding")) return std::nullopt;
  return parse_number<uint64_t>(headers.get("Content-Length")).value_or(0);
}

// One attempt at a request, over one connection.
class Passage {
 public:
  Passage(Executor& executor, Exchange& exchange, Stream& upstream, const RequestHead& request,
          std::optional<uint64_t> length)
      : executor_(executor),
        exchange_(exchange),
        call_(executor, upstream, request, length),
        has_body_(length != 0),
        upgrade_offered_(request.headers.has("Upgrade")) {}

  // Fails only if the upstream did, before anything was passed back.
  Task<Result<>> run() {
    const Result<> outcome = co_await first_of(executor_, send_request(), pass_response());
    if (responding_) co_return {};
    if (client_fault_) (void)co_await exchange_.respond(error_response(*client_fault_));
    if (client_fault_ || !switched_) co_return outcome;
    prepare_next_hop(switched_->headers, true);
    const Result<Stream*> client = co_await exchange_.upgrade(101, std::move(switched_->headers));
    if (client) co_await relay(executor_, **client, call_.upgraded());
    co_return {};
  }

  [[nodiscard]] bool answered() const { return call_.answered(); }
  [[nodiscard]] bool reusable() const { return !switched_ && call_.reusable(); }

 private:
  // Ends only when the client has failed or gone, so that the response decides otherwise.
  Task<Result<>> send_request() {
    Result<> sent;
    while (has_body_ && sent) {
      const Result<std::string_view> piece = co_await exchange_.read();
      if (!piece) client_fault_ = piece.error().within("read the request's body");
      if (!piece) co_return {};
      if (piece->empty()) break;
      // An upstream that never reads must not outlast the client.
      sent = co_await first_of(executor_, call_.write(*piece), fail_when_client_leaves());
    }
    // An upstream that stopped reading may still have an answer.
    if (sent) (void)co_await call_.finish();
    co_await exchange_.disconnected();
    client_fault_ = fail(Code::kInvalid, "the client closed its side before the answer came");
    co_return {};
  }

  Task<Result<>> fail_when_client_leaves() {
    co_await exchange_.disconnected();
    co_return fail(Code::kUnavailable, "the client has gone");
  }

  Task<Result<>> pass_response() {
    CO_TRY_ASSIGN(ResponseHead head, co_await call_.response());
    if (head.status == 101) {
      if (!upgrade_offered_) co_return fail(Code::kInvalid, "switched protocols unasked");
      switched_ = std::move(head);
      co_return {};
    }
    prepare_next_hop(head.headers, false);
    responding_ = true;
    CO_TRY(co_await exchange_.start(head.status, std::move(head.headers), head.length));
    while (true) {
      CO_TRY_ASSIGN(const std::string_view piece, co_await call_.read());
      if (piece.empty()) co_return co_await exchange_.finish();
      CO_TRY(co_await exchange_.write(piece));
      if (head.length > Buffer::kCapacity) CO_TRY(co_await call_.pour_into(exchange_));
    }
  }

  Executor& executor_;
  Exchange& exchange_;
  Call call_;
  bool has_body_;
  bool upgrade_offered_;
  bool responding_ = false;
  std::optional<Error> client_fault_;
  std::optional<ResponseHead> switched_;
};

}  // namespace

Task<Result<>> Proxy::forward(Exchange& exchange, RequestHead request, Upstream upstream) {
  const std::optional<uint64_t> length = body_length(exchange.request().headers);
  const bool repeatable = length == 0 && (request.method == "GET" || request.method == "HEAD" ||
                                          request.method == "OPTIONS");
  prepare_next_hop(request.headers, length == 0 && request.headers.has("Upgrade") &&
                                        request.headers.lists("Connection", "upgrade"));

  ConnectionPool::Visit visit(pool_, std::move(upstream.peer), upstream.port);
  StreamPtr stream = repeatable ? visit.take_any() : visit.take(kSafelyFresh);
  while (true) {
    const bool reused = stream != nullptr;
    if (!reused) {
      CO_TRY_ASSIGN(stream, co_await upstream.dial());
    }
    auto passage = std::make_unique<Passage>(executor_, exchange, *stream, request, length);
    const Result<> outcome = co_await passage->run();
    const bool stale = !outcome && reused && !passage->answered();
    const bool reusable = passage->reusable();
    passage.reset();
    if (reusable) visit.keep(std::move(stream));
    if (!stale || !repeatable) co_return outcome;
    stream = nullptr;
    if (upstream.redial) upstream.dial = upstream.redial;
  }
}

}  // namespace sandbar::net

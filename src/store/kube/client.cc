#include "store/kube/client.h"

#include <set>

#include "base/log.h"
#include "base/metrics.h"
#include "net/connection_pool.h"
#include "store/kube/answers.h"
#include "store/kube/credentials.h"
#include "store/kube/throttle.h"

namespace sandbar::kube {
namespace {

constexpr size_t kMostAnswerBytes = size_t{32} << 20U;
constexpr size_t kMostWarnings = 256;
constexpr int kMostThrottledTries = 6;
// An API server closes a connection that has been idle for 90 s.
constexpr Duration kKeepConnections = 80s;

// One attempt, as far as it got.
struct Attempt {
  AccessPtr access;
  OpenCall* wanted = nullptr;  // If the body of a success is to be left unread.
  bool sent = false;
  bool reused = false;
};

Duration retry_after(const net::Headers& headers) {
  return std::chrono::seconds(
      std::clamp(parse_number<int>(headers.get("Retry-After")).value_or(1), 0, 30));
}

class HttpClient final : public Client {
 public:
  HttpClient(net::Loop& loop, const Config& config, ClientOptions options,
             std::unique_ptr<Credentials> credentials)
      : loop_(loop),
        server_(config.server),
        tls_name_(config.tls_name.empty() ? server_.address.host : config.tls_name),
        options_(std::move(options)),
        credentials_(std::move(credentials)),
        throttle_(loop, options_.qps, options_.burst),
        pool_(loop, {.idle_per_busy_peer = Throttle::kMostUnderWay, .idle_time = kKeepConnections}),
        connections_(pool_, "", 0),
        log_(loop, 1min) {}

  Task<Reply> send(Request request) override { return perform(std::move(request), nullptr); }
  Task<Reply> open(Request request, OpenCall& out) override {
    return perform(std::move(request), &out);
  }
  [[nodiscard]] const ClientOptions& options() const override { return options_; }

 private:
  Task<Reply> perform(Request request, OpenCall* wanted) {
    bool renewed = false;
    bool redialled = false;
    Duration waited{};
    for (int tries = 1;; ++tries) {
      Attempt attempt{.wanted = wanted};
      Result<net::Response> response = co_await try_once(request, attempt);
      if (!response) {
        const bool stale = attempt.reused && response.failed_with(Code::kUnavailable);
        if (stale && request.method == "GET" && !std::exchange(redialled, true)) continue;
        co_return without_answer(request, attempt, response.error());
      }
      note_answer(*response, attempt);
      if (response->status == 401 && !std::exchange(renewed, true)) {
        const Result<AccessPtr> fresh = co_await credentials_->current();
        if (!fresh || *fresh != attempt.access) continue;
      }
      if (response->status == 429 && tries < kMostThrottledTries) {
        const auto chance = static_cast<unsigned char>(loop_.random_bytes(1)[0]);
        const Duration pause = retry_after(response->headers) + 1ms * chance;
        waited += pause;
        if (waited < options_.request_time) {
          log_.warn("429", "the API server is overloaded, and asks us to slow down");
          co_await sleep_for(loop_, pause);
          continue;
        }
      }
      co_return judge(request, *response);
    }
  }

  Task<Result<net::Response>> try_once(const Request& request, Attempt& attempt) {
    const Time queued = loop_.now();
    CO_TRY_ASSIGN(const Subscription place, co_await throttle_.admit(request.priority));
    wait_time_.observe(loop_.now() - queued);
    CO_TRY_ASSIGN(attempt.access, co_await credentials_->current());
    const Time began = loop_.now();
    Result<net::Response> response = co_await with_timeout(
        loop_, options_.request_time, "await its answer", exchange(request, attempt));
    count(request, response ? response->status : 0, loop_.now() - began);
    co_return response;
  }

  Task<Result<net::StreamPtr>> dial(AccessPtr access) {
    CO_TRY_ASSIGN(net::StreamPtr socket, co_await net::connect(loop_, server_.address));
    if (!server_.tls) co_return socket;
    co_return co_await access->tls->connect(std::move(socket), tls_name_);
  }

  void close_idle() { (void)connections_.take(Duration::min()); }

  Task<Result<net::Response>> exchange(const Request& request, Attempt& attempt) {
    // A connection stays with the certificate that it was made with.
    if (std::exchange(pooled_tls_, attempt.access->tls) != attempt.access->tls) close_idle();
    OpenCall open;
    // What keeps its connection leaves the warm ones to those in a hurry.
    if (attempt.wanted == nullptr) open.connection = connections_.take(kKeepConnections);
    attempt.reused = open.connection != nullptr;
    if (!attempt.reused) {
      CO_TRY_ASSIGN(open.connection, co_await with_timeout(loop_, options_.connect_time, "connect",
                                                           dial(attempt.access)));
    }
    // A server that vanished has left the other idle connections dead too, without a word.
    const Subscription on_silence([this, &open, began = loop_.now()] {
      if (open.call && !open.call->answered() && loop_.now() - began > 1s) close_idle();
    });
    open.call = std::make_unique<net::Call>(loop_, *open.connection,
                                            head_of(request, *attempt.access), request.body.size());
    attempt.sent = true;
    Result<> sent = co_await open.call->write(request.body);
    if (sent) sent = co_await open.call->finish();
    // A server that stopped reading may have said why.
    CO_TRY_ASSIGN(open.head, co_await open.call->response());
    net::Response response{open.head.status, open.head.headers};
    if (attempt.wanted != nullptr && response.status < 300) {
      attempt.wanted->call.reset();
      *attempt.wanted = std::move(open);
      co_return response;
    }
    CO_TRY_ASSIGN(response.body, co_await open.call->read_body(kMostAnswerBytes));
    const bool reusable = open.call->reusable() && pooled_tls_ == attempt.access->tls;
    open.call.reset();
    if (reusable) connections_.keep(std::move(open.connection));
    co_return response;
  }

  [[nodiscard]] net::RequestHead head_of(const Request& request, const Access& access) const {
    net::RequestHead head{request.method, server_.prefix + request.target, request.headers};
    net::Headers& headers = head.headers;
    headers.set("Host", server_.address.to_string());
    headers.set("User-Agent", options_.user_agent);
    if (!headers.has("Accept")) headers.add("Accept", "application/json");
    if (!request.body.empty() && !headers.has("Content-Type")) {
      headers.add("Content-Type", "application/json");
    }
    if (server_.tls && !access.token.empty())
      headers.set("Authorization", "Bearer " + access.token);
    return head;
  }

  Reply without_answer(const Request& request, const Attempt& attempt, Error error) {
    const bool in_doubt = attempt.sent && request.method != "GET";
    if (attempt.access && error.code != Code::kTooLarge) {
      if (error.code != Code::kTimeout) error.code = Code::kUnavailable;
      error = error.within("cannot reach the API server at " + server_.url());
      if (log_.warn(error.message, error.message)) unreachable_ = true;
    }
    return {.body = std::move(error), .in_doubt = in_doubt};
  }

  void note_answer(const net::Response& response, const Attempt& attempt) {
    if (response.status < 500 && std::exchange(unreachable_, false)) {
      log::info("the API server at {} answers again", server_.url());
    }
    if (response.status == 401) {
      credentials_->refused(attempt.access);
    } else {
      credentials_->accepted();
    }
    for (const auto& [name, value] : response.headers.fields()) {
      if (equal_ignoring_case(name, "Warning") && warnings_.size() < kMostWarnings &&
          warnings_.insert(std::hash<std::string>()(value)).second) {
        log::warn("the API server warns: {}", cut(cut(value, ' ').second, ' ').second);
      }
    }
  }

  Reply judge(const Request& request, const net::Response& response) {
    const int status = response.status;
    if (status < 300) {
      Reply reply{.status = status};
      if (!response.body.empty()) reply.body = parse_answer(response.body);
      if (!reply.body) log_.warn("malformed", reply.body.error().message);
      reply.in_doubt = !reply.body && request.method != "GET";
      return reply;
    }
    Reply reply = read_refusal(request, status, response.body);
    if (status == 401) {
      reply.body = fail(Code::kUnavailable, "the API server refuses {}", credentials_->describe());
      log_.warn("401", reply.body.error().message);
    } else if (status == 403 || status >= 429 || reply.body.failed_with(Code::kUnsupported)) {
      log_.warn(fmt::format("{} {} {}", status, request.verb, request.resource),
                reply.body.error().message);
    }
    return reply;
  }

  void count(const Request& request, int status, Duration taken) {
    const std::string key = fmt::format("{} {} {}", request.verb, request.resource, status);
    auto found = series_.find(key);
    if (found == series_.end()) {
      const Series series{
          metrics::Counter("sandbar_kube_requests_total", "Requests to the API server.",
                           {{"verb", request.verb},
                            {"resource", request.resource},
                            {"code", status == 0 ? "none" : std::to_string(status)}}),
          metrics::Timing("sandbar_kube_request_seconds", "How long the API server took.",
                          {{"verb", request.verb}})};
      found = series_.emplace(key, series).first;
    }
    found->second.requests.add();
    found->second.time.observe(taken);
  }

  struct Series {
    metrics::Counter requests;
    metrics::Timing time;
  };

  net::Loop& loop_;
  Server server_;
  std::string tls_name_;
  ClientOptions options_;
  std::unique_ptr<Credentials> credentials_;
  Throttle throttle_;
  net::ConnectionPool pool_;
  net::ConnectionPool::Visit connections_;
  std::shared_ptr<const net::TlsClient> pooled_tls_;
  QuietLog log_;
  bool unreachable_ = false;   // As far as the log says.
  std::set<size_t> warnings_;  // Hashes of those already logged.
  std::map<std::string, Series> series_;
  metrics::Timing wait_time_{"sandbar_kube_throttle_seconds",
                             "How long requests waited for the client's rate limit."};
};

}  // namespace

Result<std::unique_ptr<Client>> Client::make(net::Loop& loop, Config config,
                                             ClientOptions options) {
  if (!config.server.tls) {
    log::warn("{} is not https, so no credentials are sent to it", config.server.url());
    config.exec.reset();
  } else if (!config.tls.verify) {
    log::warn("insecure-skip-tls-verify is set: anyone on the way to {} can pose as it",
              config.server.url());
  }
  auto credentials = Credentials::make(loop, config);
  if (!credentials) return credentials.error().within(config.source);
  return std::unique_ptr<Client>(
      std::make_unique<HttpClient>(loop, config, std::move(options), std::move(*credentials)));
}

}  // namespace sandbar::kube

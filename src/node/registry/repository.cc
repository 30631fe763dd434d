#include "node/registry/repository.h"

#include <algorithm>
#include <ctime>
#include <set>

#include "base/async.h"
#include "base/encoding.h"

namespace sandbar::node::registry {
namespace {

constexpr Duration kDialTime = 20s;
constexpr Duration kLongestSilence = 60s;
constexpr Duration kLongestRetryWait = 30s;
constexpr int kMostTries = 4;
constexpr int kMostRedirects = 8;
constexpr size_t kMostChallenges = 2;
constexpr size_t kMostDocumentBytes = size_t{4} << 20U;
constexpr std::string_view kManifestTypes =
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json";

bool is_redirect(int status) {
  return (status >= 301 && status <= 303) || status == 307 || status == 308;
}

// Retry-After is a number of seconds, or a date.
Duration wait_asked_in(const std::string& header, Time now) {
  if (const auto seconds = parse_number<uint32_t>(header)) return 1s * *seconds;
  std::tm date{};
  if (::strptime(header.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &date) == nullptr) return {};
  return Time(1s * ::timegm(&date)) - now;
}

Challenge challenge_in(const net::Headers& headers) {
  std::vector<std::string> offered;
  for (const auto& [name, value] : headers.fields()) {
    if (equal_ignoring_case(name, "WWW-Authenticate")) offered.push_back(value);
  }
  return parse_challenge(join(offered, ", "));
}

// A proxy may know the repository by another name, which its challenge gives.
Result<Url> token_url(Challenge challenge, std::string_view repository) {
  auto realm = Url::parse(challenge.parameters["realm"]);
  if (!realm) return realm.error().within("the registry's token service");
  if (realm->target.empty()) realm->target = "/";
  const std::string own = fmt::format("repository:{}:pull", repository);
  std::vector<std::string_view> scopes = split(challenge.parameters["scope"], ' ');
  if (std::ranges::count(scopes, own) == 0) scopes.emplace_back(own);
  const auto add = [&](std::string_view name, std::string_view value) {
    if (value.empty()) return;
    realm->target += realm->target.find('?') == std::string::npos ? '?' : '&';
    realm->target += fmt::format("{}={}", name, net::percent_encode(value));
  };
  for (const std::string_view scope : scopes) add("scope", scope);
  add("service", challenge.parameters["service"]);
  return realm;
}

Error broken_off(const Error& cause) {
  if (cause.code == Code::kTooLarge) return cause;
  return fail(Code::kUnavailable, "the transfer broke off: {}", cause.message);
}

}  // namespace

Repository::Repository(Dialer& dialer, Place place)
    : dialer_(dialer), place_(std::move(place)), reach_{.public_only = place_.public_only} {}

Task<Result<net::StreamPtr>> Repository::connect(Url& url) {
  const std::string attempt = "connect to " + url.authority;
  auto stream =
      co_await with_timeout(dialer_.loop(), kDialTime, attempt, dialer_.connect(url, reach_));
  if (stream.failed_with(Code::kUnauthenticated)) {
    co_return fail(Code::kInvalid, "{}: {} (see --registry-ca)", attempt, stream.error().message);
  }
  if (!stream && !connected_ && url.secure && dialer_.allows_plain_http(url)) {
    url.secure = place_.root.secure = false;
    co_return co_await connect(url);
  }
  connected_ = connected_ || stream.has_value();
  co_return stream;
}

Task<Result<Repository::Answer>> Repository::ask_once(Url url, net::Headers headers) {
  if (!url.secure && place_.root.secure && !dialer_.allows_plain_http(url)) {
    co_return fail(Code::kInvalid,
                   "the registry leads to {} without TLS, which --insecure-registry does not list",
                   url.authority);
  }
  Answer answer;
  CO_TRY_ASSIGN(answer.stream, co_await connect(url));
  headers.set("Host", url.authority);
  headers.set("User-Agent", "sandbar");
  const net::RequestHead request{"GET", url.target.empty() ? "/" : url.target, std::move(headers)};
  answer.call = std::make_unique<net::Call>(dialer_.loop(), *answer.stream, request, 0);
  const Result<> sent = co_await answer.call->finish();
  if (!sent) co_return broken_off(sent.error());
  auto head = co_await with_timeout(dialer_.loop(), kLongestSilence, "ask " + url.authority,
                                    answer.call->response());
  if (!head) co_return broken_off(head.error());
  answer.head = std::move(*head);
  answer.url = std::move(url);
  co_return answer;
}

Task<Result<Repository::Answer>> Repository::ask(Url url, net::Headers headers,
                                                 StringMap authorizations) {
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    headers.erase("Authorization");
    if (const std::string& own = authorizations[url.origin()]; !own.empty()) {
      headers.set("Authorization", own);
    }
    CO_TRY_ASSIGN(Answer answer, co_await ask_once(url, headers));
    if (!is_redirect(answer.head.status)) co_return answer;
    CO_TRY_ASSIGN(url, answer.url.follow(answer.head.headers.get("Location")));
  }
  co_return fail(Code::kInvalid, "more than {} redirects", kMostRedirects);
}

Task<Result<Repository::Answer>> Repository::get(std::string path, uint64_t offset) {
  net::Headers headers;
  if (path.starts_with("manifests/")) headers.set("Accept", kManifestTypes);
  if (offset > 0) headers.set("Range", fmt::format("bytes={}-", offset));
  // The registry may ask, and then the one that it redirects to.
  for (std::set<std::string> answered;;) {
    Url url = place_.root;
    url.target += fmt::format("/v2/{}/{}", place_.name, path);
    CO_TRY_ASSIGN(Answer answer, co_await ask(url, headers, authorizations_));
    if (answer.head.status == 200 || answer.head.status == 206) co_return answer;
    if (answer.head.status != 401 || answered.size() == kMostChallenges ||
        !answered.insert(answer.url.origin()).second) {
      co_return co_await refusal_in(answer);
    }
    CO_TRY(co_await log_in(answer));
  }
}

Task<Result<>> Repository::log_in(const Answer& refusal) {
  std::string basic;
  // Only the registry itself may ask for the login.
  if (place_.login && refusal.url.same_origin(place_.root)) {
    used_login_ = true;
    basic = "Basic " + to_base64(*place_.login);
  }
  Challenge challenge = challenge_in(refusal.head.headers);
  if (challenge.scheme != "bearer") {
    authorizations_[refusal.url.origin()] = std::move(basic);
    co_return Result<>();
  }
  CO_TRY_ASSIGN(const Url realm, token_url(std::move(challenge), place_.name));
  const net::Headers none;
  const StringMap shown{{realm.origin(), basic}};
  CO_TRY_ASSIGN(Answer answer, co_await ask(realm, none, shown));
  if (answer.head.status != 200) co_return co_await refusal_in(answer);
  CO_TRY_ASSIGN(const std::string body, co_await body_of(answer));
  const auto reply = parse_json(body);
  const JsonView fields = reply ? JsonView(*reply) : JsonView();
  const std::string_view token =
      fields[fields["token"].text().empty() ? "access_token" : "token"].text();
  if (token.empty()) co_return fail(Code::kInvalid, "{} gave no token", answer.url.authority);
  authorizations_[refusal.url.origin()] = fmt::format("Bearer {}", token);
  co_return Result<>();
}

Task<Result<std::string>> Repository::body_of(Answer& answer) {
  auto body = co_await with_timeout(dialer_.loop(), kLongestSilence, "read an answer",
                                    answer.call->read_body(kMostDocumentBytes));
  if (!body) co_return broken_off(body.error());
  co_return body;
}

Task<Error> Repository::refusal_in(Answer& answer) {
  const int status = answer.head.status;
  std::string message = fmt::format("{} answered {}", answer.url.authority, status);
  const auto body = co_await body_of(answer);
  if (const auto json = parse_json(body ? *body : "")) {
    const JsonView first = JsonView(*json)["errors"].at(0);
    const std::string_view said =
        first[first["message"].text().empty() ? "code" : "message"].text();
    if (!said.empty()) message += " " + quote(said);
  }
  if (status == 401 || status == 403) {
    co_return fail(Code::kForbidden, "{}: there is no such image, or {}", message,
                   place_.login ? "the login is wrong or lacks access" : "it needs a login");
  }
  asked_to_wait_ =
      wait_asked_in(std::string(answer.head.headers.get("Retry-After")), dialer_.loop().now());
  if (status == 408 || status == 429 || status >= 500) co_return Error{Code::kUnavailable, message};
  co_return Error{status == 404 ? Code::kNotFound : Code::kInvalid, message};
}

// A registry that was never reached is not worth waiting for: a mirror's next may answer.
Task<bool> Repository::may_retry(Error error, int tries) {
  const bool passing = error.code == Code::kUnavailable || error.code == Code::kTimeout ||
                       error.code == Code::kRefused;
  const Duration wait = std::max<Duration>(std::exchange(asked_to_wait_, {}),
                                           100ms * (1U << static_cast<unsigned>(2 * (tries - 1))));
  if (!passing || !connected_ || tries >= kMostTries || wait > kLongestRetryWait) co_return false;
  co_await sleep_for(dialer_.loop(), wait);
  co_return true;
}

Task<Result<std::string>> Repository::read_document(std::string path) {
  for (int tries = 1;; ++tries) {
    Result<Answer> answer = co_await get(path, 0);
    Result<std::string> body = answer ? Error() : answer.error();
    if (answer) body = co_await body_of(*answer);
    if (body) co_return body;
    const bool again = co_await may_retry(body.error(), tries);
    if (!again) co_return body;
  }
}

Task<Result<>> Repository::read_blob(std::string digest, uint64_t size, Sink sink) {
  constexpr uint64_t kHeadway = uint64_t{16} << 20U;
  uint64_t done = 0;
  for (int tries = 1;; ++tries) {
    const uint64_t before = done;
    const Result<> read = co_await continue_blob(digest, size, sink, done);
    if (read) co_return read;
    if (done - before >= kHeadway) tries = 1;
    const bool again = co_await may_retry(read.error(), tries);
    if (!again) co_return read;
  }
}

Task<Result<>> Repository::continue_blob(std::string digest, uint64_t size, Sink& sink,
                                         uint64_t& done) {
  CO_TRY_ASSIGN(Answer answer, co_await get("blobs/" + digest, done));
  // A server may ignore the range. If it gives another, the digest will tell.
  for (uint64_t at = answer.head.status == 206 ? done : 0;;) {
    auto piece =
        co_await with_timeout(dialer_.loop(), kLongestSilence, "download", answer.call->read());
    if (!piece && done == size) co_return Result<>();
    if (!piece) co_return broken_off(piece.error());
    if (piece->empty()) break;
    at += piece->size();
    if (at > size) co_return fail(Code::kInvalid, "damaged: longer than its {} bytes", size);
    if (at <= done) continue;
    CO_TRY(co_await sink(piece->substr(piece->size() - (at - done))));
    done = at;
  }
  if (done == size) co_return Result<>();
  co_return fail(Code::kInvalid, "damaged: it ends after {} of its {} bytes", done, size);
}

}  // namespace sandbar::node::registry

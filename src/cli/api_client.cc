#include "cli/api_client.h"

#include <unistd.h>

#include <cstdlib>

#include "base/async.h"
#include "base/printable.h"
#include "cli/commands.h"

namespace sandbar::cli {
namespace {

constexpr Duration kConnectTime = 10s;
constexpr Duration kCallTime = 60s;
constexpr size_t kMostReplyBytes = size_t{1} << 30U;

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  return value != nullptr ? value : "";
}

// It may be an agent's, and so a sandbox's.
std::string shown(std::string_view message) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(message, '\n')) lines.push_back(printable(line));
  return join(lines, "\n");
}

Result<Json> read_reply(int status, std::string_view body) {
  Result<Json> reply = body.empty() ? Result<Json>(Json()) : parse_json(body);
  if (status / 100 == 2) return reply;
  if (reply && JsonView(*reply)["message"].present()) {
    return Error{code_of_http_status(status), shown(JsonView(*reply)["message"].text())};
  }
  // A proxy's, say.
  return fail(status >= 502 ? code_of_http_status(status) : Code::kInternal,
              "the server answered {}: {}", status, quote(body));
}

Task<Result<Json>> reply_to(net::Call& call, int status) {
  CO_TRY_ASSIGN(const std::string body, co_await call.read_body(kMostReplyBytes));
  co_return read_reply(status, body);
}

}  // namespace

Result<ApiClient> ApiClient::at(net::Loop& loop, std::string_view variable_name, std::string url) {
  const bool secure = url.starts_with("https://");
  const std::string_view scheme = secure ? "https://" : "http://";
  if (!url.starts_with(scheme)) {
    return fail(Code::kInvalid, "{} must start with http:// or https://, and is {}", variable_name,
                quote(url));
  }
  while (url.ends_with('/') && url.size() > scheme.size()) url.pop_back();
  const auto [host, path] = cut(std::string_view(url).substr(scheme.size()), '/');
  const bool has_port = host.find(':') != std::string_view::npos && !host.ends_with(']');
  const char* usual_port = secure ? ":443" : ":80";
  const auto address = net::Address::parse(fmt::format("{}{}", host, has_port ? "" : usual_port));
  if (!address) return address.error().within(variable_name);

  ApiClient client(loop);
  client.address_ = *address;
  if (secure) {
    TRY_ASSIGN(client.tls_, net::TlsClient::make({}));
  }
  client.prefix_ = path.empty() ? "" : fmt::format("/{}", path);
  client.headers_.set("Host", address->to_string());
  return client;
}

Result<ApiClient> ApiClient::from_environment(net::Loop& loop) {
  std::string url = variable("E2B_API_URL");
  if (url.empty()) url = fmt::format("http://{}", kDefaultAddress);
  TRY_ASSIGN(ApiClient client, at(loop, "E2B_API_URL", std::move(url)));
  const std::string key = variable("E2B_API_KEY");
  if (key.empty()) {
    return fail(Code::kUnauthenticated,
                "E2B_API_KEY is not set: paste the export lines that `sandbar serve` printed");
  }
  client.headers_.set("X-API-Key", key);
  return client;
}

Result<ApiClient> ApiClient::for_sandbox(std::string_view id, uint16_t port) const {
  ApiClient client = *this;
  if (std::string url = variable("E2B_SANDBOX_URL"); !url.empty()) {
    TRY_ASSIGN(client, at(*loop_, "E2B_SANDBOX_URL", std::move(url)));
  } else if (client.prefix_.ends_with("/kruise/api")) {
    client.prefix_.resize(client.prefix_.rfind("/kruise/api"));
  }
  client.headers_.erase("X-API-Key");
  client.headers_.set("E2b-Sandbox-Id", id);
  client.headers_.set("E2b-Sandbox-Port", std::to_string(port));
  return client;
}

Task<Result<net::StreamPtr>> ApiClient::connect() {
  auto stream = co_await with_timeout(*loop_, kConnectTime, "connect to " + address_.to_string(),
                                      net::connect(*loop_, address_));
  if (stream && tls_) {
    co_return co_await with_timeout(*loop_, kConnectTime, "connect to " + address_.to_string(),
                                    tls_->connect(std::move(*stream), address_.host));
  }
  if (stream) co_return stream;
  co_return fail(stream.error().code, "{}. Is `sandbar serve` running, and E2B_API_URL right?",
                 stream.error().message);
}

net::RequestHead ApiClient::addressed(net::RequestHead request) const {
  request.target.insert(0, prefix_);
  for (const auto& [name, value] : headers_.fields()) request.headers.set(name, value);
  return request;
}

Task<Result<net::Response>> ApiClient::round_trip(net::RequestHead request, std::string body) {
  CO_TRY_ASSIGN(const net::StreamPtr stream, co_await connect());
  co_return co_await with_timeout(
      *loop_, kCallTime, "call the server",
      net::round_trip(*stream, addressed(std::move(request)), body, kMostReplyBytes));
}

Task<Result<Json>> ApiClient::call(std::string method, std::string target, std::string body) {
  return call(request_of(std::move(method), std::move(target)), std::move(body));
}

Task<Result<Json>> ApiClient::call(net::RequestHead request, std::string body) {
  CO_TRY_ASSIGN(const net::Response response,
                co_await round_trip(std::move(request), std::move(body)));
  co_return read_reply(response.status, response.body);
}

Task<Result<JsonArray>> ApiClient::list(std::string target) {
  JsonArray all;
  for (std::string next;;) {
    CO_TRY_ASSIGN(const net::Response response,
                  co_await round_trip(request_of("GET", target + next), ""));
    CO_TRY_ASSIGN(const Json page, read_reply(response.status, response.body));
    for (const Json& item : JsonView(page).items()) all.push_back(item);
    const std::string_view token = response.headers.get("X-Next-Token");
    if (token.empty()) co_return all;
    next = "&nextToken=" + net::percent_encode(token);
  }
}

Task<Result<ApiClient::Reading>> ApiClient::send(net::RequestHead request,
                                                 std::optional<std::string> body) {
  Reading sent;
  CO_TRY_ASSIGN(sent.connection, co_await connect());
  sent.call = std::make_unique<net::Call>(*loop_, *sent.connection, addressed(std::move(request)),
                                          body ? std::optional(body->size()) : std::nullopt);
  if (!body) co_return std::move(sent);
  if (!body->empty()) CO_TRY(co_await sent.call->write(*body));
  CO_TRY(co_await sent.call->finish());
  co_return std::move(sent);
}

Task<Result<>> ApiClient::expect(net::Call& call, int wanted) {
  CO_TRY_ASSIGN(const auto response,
                co_await with_timeout(*loop_, kCallTime, "call the server", call.response()));
  if (response.status == wanted) co_return Result<>();
  CO_TRY(co_await reply_to(call, response.status));
  co_return fail(Code::kInternal, "the server answered {}, not {}", response.status, wanted);
}

Task<Result<ApiClient::Reading>> ApiClient::open(net::RequestHead request, std::string body,
                                                 int wanted) {
  CO_TRY_ASSIGN(Reading sent, co_await send(std::move(request), std::move(body)));
  CO_TRY(co_await expect(*sent.call, wanted));
  co_return std::move(sent);
}

Task<Result<Json>> ApiClient::upload(std::string target, int file) {
  CO_TRY_ASSIGN(const Reading sent, co_await send(request_of("PUT", target), std::nullopt));
  net::Call& call = *sent.call;
  std::string buffer(size_t{256} << 10U, '\0');
  // A write fails if the server has refused the upload, and then its answer says why.
  for (bool sending = true; sending;) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(file, buffer.data(), buffer.size()));
    if (count < 0) co_return os_fail("read");
    if (count == 0) {
      std::ignore = co_await call.finish();
      break;
    }
    const Result<> written = co_await call.write(std::string_view(buffer).substr(0, count));
    sending = written.has_value();
  }
  CO_TRY_ASSIGN(const auto response, co_await call.response());
  co_return co_await reply_to(call, response.status);
}

Task<Result<>> ApiClient::download(std::string target, Path file) {
  CO_TRY_ASSIGN(const Reading reading, co_await open(request_of("GET", target), "", 200));
  net::Call& call = *reading.call;
  CO_TRY_ASSIGN(const Fd sink, open_file(file, O_WRONLY | O_CREAT | O_TRUNC, 0666));
  for (;;) {
    const auto piece = co_await with_timeout(*loop_, kCallTime, "download", call.read());
    if (!piece) co_return Error{Code::kUnavailable, piece.error().message};
    if (piece->empty()) co_return Result<>();
    if (auto written = write_all(sink.get(), *piece); !written) {
      co_return written.error().within(file.native());
    }
  }
}

Task<Result<>> ApiClient::follow(std::string target,
                                 const std::function<Result<>(JsonView)>& each) {
  CO_TRY(co_await stream("GET", std::move(target), "", each));
  co_return fail(Code::kUnavailable, "the server ended the watch");
}

Task<Result<>> ApiClient::stream(std::string method, std::string target, std::string body,
                                 const std::function<Result<>(JsonView)>& each) {
  CO_TRY_ASSIGN(const Reading reading,
                co_await open(request_of(std::move(method), std::move(target)), body, 200));
  net::Call& call = *reading.call;
  for (std::string pending; pending.size() < kMostReplyBytes;) {
    const auto piece = co_await call.read();
    if (!piece || piece->empty()) break;
    pending += *piece;
    for (size_t end = 0; (end = pending.find('\n')) != std::string::npos;
         pending.erase(0, end + 1)) {
      CO_TRY_ASSIGN(const Json line, parse_json(std::string_view(pending).substr(0, end)));
      CO_TRY(each(line));
    }
  }
  co_return Result<>();
}

}  // namespace sandbar::cli

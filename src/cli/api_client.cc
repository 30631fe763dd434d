#include "cli/api_client.h"

#include <unistd.h>

#include <cstdlib>

#include "base/async.h"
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

Result<Json> read_reply(int status, std::string_view body) {
  Result<Json> reply = body.empty() ? Result<Json>(Json()) : parse_json(body);
  if (status / 100 == 2) return reply;
  if (reply && JsonView(*reply)["message"].present()) {
    return Error{code_of_http_status(status), JsonView(*reply)["message"].string()};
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

Result<ApiClient> ApiClient::from_environment(net::Loop& loop) {
  std::string url = variable("E2B_API_URL");
  if (url.empty()) url = fmt::format("http://{}", kDefaultAddress);
  const bool secure = url.starts_with("https://");
  const std::string_view scheme = secure ? "https://" : "http://";
  if (!url.starts_with(scheme)) {
    return fail(Code::kInvalid, "E2B_API_URL must start with http:// or https://, and is {}",
                quote(url));
  }
  while (url.ends_with('/') && url.size() > scheme.size()) url.pop_back();
  const auto [host, path] = cut(std::string_view(url).substr(scheme.size()), '/');
  const bool has_port = host.find(':') != std::string_view::npos && !host.ends_with(']');
  const char* usual_port = secure ? ":443" : ":80";
  const auto address = net::Address::parse(fmt::format("{}{}", host, has_port ? "" : usual_port));
  if (!address) return address.error().within("E2B_API_URL");

  ApiClient client(loop);
  client.address_ = *address;
  if (secure) {
    TRY_ASSIGN(client.tls_, net::TlsClient::make({}));
  }
  client.prefix_ = path.empty() ? "" : fmt::format("/{}", path);
  client.key_ = variable("E2B_API_KEY");
  if (client.key_.empty()) {
    return fail(Code::kUnauthenticated,
                "E2B_API_KEY is not set: paste the export lines that `sandbar serve` printed");
  }
  return client;
}

Task<Result<net::StreamPtr>> ApiClient::open() {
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

net::RequestHead ApiClient::head(std::string method, std::string_view target) const {
  net::RequestHead request{.method = std::move(method), .target = prefix_ + std::string(target)};
  request.headers.set("Host", address_.to_string());
  request.headers.set("X-API-Key", key_);
  return request;
}

Task<Result<Json>> ApiClient::call(std::string method, std::string target, std::string body) {
  CO_TRY_ASSIGN(const net::StreamPtr stream, co_await open());
  CO_TRY_ASSIGN(const net::Response response,
                co_await with_timeout(*loop_, kCallTime, "call the server",
                                      net::round_trip(*stream, head(std::move(method), target),
                                                      body, kMostReplyBytes)));
  co_return read_reply(response.status, response.body);
}

Task<Result<Json>> ApiClient::upload(std::string target, int file) {
  CO_TRY_ASSIGN(const net::StreamPtr stream, co_await open());
  net::Call call(*loop_, *stream, head("PUT", target), std::nullopt);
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
  CO_TRY_ASSIGN(const net::StreamPtr stream, co_await open());
  net::Call call(*loop_, *stream, head("GET", target), 0);
  CO_TRY(co_await call.finish());
  CO_TRY_ASSIGN(const auto response,
                co_await with_timeout(*loop_, kCallTime, "call the server", call.response()));
  if (response.status != 200) CO_TRY(co_await reply_to(call, response.status));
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
  CO_TRY_ASSIGN(const net::StreamPtr stream, co_await open());
  net::Call call(*loop_, *stream, head(std::move(method), target), body.size());
  if (!body.empty()) CO_TRY(co_await call.write(body));
  CO_TRY(co_await call.finish());
  CO_TRY_ASSIGN(const auto response, co_await call.response());
  if (response.status != 200) CO_TRY(co_await reply_to(call, response.status));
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

#include "store/blobs/s3_client.h"

#include <algorithm>
#include <array>

#include "base/digest.h"
#include "base/encoding.h"
#include "store/blobs/blob_store.h"
#include "store/kube/config.h"

namespace sandbar::s3 {
namespace {

constexpr size_t kMostS3ReplyBytes = size_t{8} << 20U;
constexpr size_t kMostS3SecretBytes = size_t{16} << 10U;
constexpr Duration kS3ConnectTime = 10s;
constexpr Duration kS3IdleTime = 4s;

bool is_plain_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  });
}

// A copy of several parts may fail after its status has been sent.
bool is_refusal(const Reply& reply) {
  return (reply.head.status / 100 != 2 && reply.head.status != 416) ||
         (reply.head.status == 200 && !elements(reply.body, "Error").empty());
}

Error refusal_of(const Reply& reply) {
  const std::string name = text_of(reply.body, "Code");
  Code code = Code::kUnavailable;
  if (name == "NoSuchKey" || name == "NoSuchUpload") code = Code::kNotFound;
  if (reply.head.status == 507 || name.ends_with("QuotaExceeded")) code = Code::kNoSpace;
  return fail(code, "it answers {} {}", reply.head.status,
              quote(name + ": " + text_of(reply.body, "Message")));
}

bool may_pass(const Reply& reply) {
  const int status = reply.head.status;
  return status == 200 || status == 408 || status == 429 || (status >= 500 && status != 507);
}

}  // namespace

Result<std::unique_ptr<Client>> Client::make(net::Loop& loop, Options options) {
  if (!is_plain_name(options.bucket) || !is_plain_name(options.region)) {
    return fail(Code::kInvalid, "{} in {} is not a bucket in a region", quote(options.bucket),
                quote(options.region));
  }
  if (const Result<> usable = check_blob_key(options.prefix); !usable) {
    return usable.error().within("the prefix in the bucket");
  }
  if (options.endpoint.empty()) {
    options.endpoint = fmt::format("https://s3.{}.amazonaws.com", options.region);
  }
  auto server = kube::Server::parse(options.endpoint);
  if (!server || !server->prefix.empty()) {
    return fail(Code::kInvalid, "the endpoint {} is not http[s]://host[:port]",
                quote(options.endpoint));
  }
  net::Address& address = server->address;
  // No name can be put before an IP address, and no certificate covers a bucket with a dot.
  options.path_style = options.path_style || address.host.find(':') != std::string::npos ||
                       address.host.find_first_not_of("0123456789.") == std::string::npos ||
                       (server->tls && options.bucket.find('.') != std::string::npos);
  if (!options.path_style) address.host = options.bucket + "." + address.host;

  auto client = std::make_unique<Client>(loop, std::move(options));
  client->address_ = address;
  client->host_ = address.to_string();
  if (address.port == (server->tls ? 443 : 80)) client->host_.resize(client->host_.rfind(':'));
  if (server->tls) {
    net::TlsClientOptions tls;
    if (const Path& file = client->options_.authorities_file; !file.empty()) {
      TRY_ASSIGN(tls.authorities, read_file(file));
    }
    TRY_ASSIGN(client->tls_, net::TlsClient::make(tls));
  }
  TRY(client->credentials());
  return client;
}

Result<Credentials> Client::credentials() const {
  Credentials found = options_.credentials;
  const Path& folder = options_.credentials_folder;
  if (!folder.empty()) {
    const auto value_of = [&folder](const char* name) {
      const auto text = read_file(folder / name, kMostS3SecretBytes);
      return text ? std::string(trim(*text)) : "";
    };
    found = {value_of("AWS_ACCESS_KEY_ID"), value_of("AWS_SECRET_ACCESS_KEY"),
             value_of("AWS_SESSION_TOKEN")};
  }
  if (found.key_id.empty() || found.secret.empty()) {
    return fail(Code::kInvalid,
                "the bucket needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in {}",
                folder.empty() ? "the environment" : folder.native());
  }
  return found;
}

Result<net::RequestHead> Client::head_of(const Request& request) const {
  net::RequestHead head{request.method, options_.path_style ? "/" + options_.bucket : "",
                        request.headers};
  for (const std::string_view step : split(request.object, '/')) {
    head.target += "/" + net::percent_encode(step);
  }
  if (head.target.empty()) head.target = "/";
  char separator = '?';
  for (const auto& [name, value] : request.query) {
    head.target +=
        fmt::format("{}{}={}", std::exchange(separator, '&'), name, net::percent_encode(value));
  }
  head.headers.set("Host", host_);
  TRY_ASSIGN(const Credentials keys, credentials());
  const std::string digest =
      request.body_digest.empty() ? sha256(request.body) : request.body_digest;
  sign(head, to_hex(digest), keys, options_.region, loop_.now());
  return head;
}

Task<Result<net::StreamPtr>> Client::dial() {
  auto connecting =
      options_.connect ? options_.connect(loop_, address_) : net::connect(loop_, address_);
  CO_TRY_ASSIGN(net::StreamPtr socket, co_await connecting);
  if (!tls_) co_return socket;
  co_return co_await tls_->connect(std::move(socket), address_.host);
}

Task<Result<Reply>> Client::attempt(const Request& request) {
  CO_TRY_ASSIGN(const net::RequestHead head, head_of(request));
  Reply reply{.connection = connections_.take(kS3IdleTime)};
  if (!reply.connection) {
    CO_TRY_ASSIGN(reply.connection,
                  co_await with_timeout(loop_, kS3ConnectTime, "connect", dial()));
  }
  reply.call = std::make_unique<net::Call>(loop_, *reply.connection, head, request.body.size());
  Result<> sent;
  if (!request.body.empty()) sent = co_await reply.call->write(request.body);
  if (sent) sent = co_await reply.call->finish();
  // A server that stopped reading may have said why.
  Result<net::ResponseHead> answer = co_await reply.call->response();
  if (!answer) co_return sent ? answer.error() : sent.error();
  reply.head = std::move(*answer);
  if (request.streams && reply.head.status / 100 == 2) co_return std::move(reply);
  CO_TRY_ASSIGN(reply.body, co_await reply.call->read_body(kMostS3ReplyBytes));
  recycle(reply);
  co_return std::move(reply);
}

void Client::recycle(Reply& reply) {
  const bool reusable = reply.call && reply.call->reusable();
  reply.call.reset();
  if (reusable) connections_.keep(std::move(reply.connection));
  reply.connection.reset();
}

Task<Result<Reply>> Client::send(Request request) {
  Duration pause = options_.first_pause;
  for (int tries = 1;; ++tries, pause *= 2) {
    Result<Reply> reply =
        co_await with_timeout(loop_, options_.request_time, "await its answer", attempt(request));
    if (reply && !is_refusal(*reply)) co_return reply;
    if (tries == kMostTries || (reply && !may_pass(*reply))) {
      const Error cause =
          reply ? refusal_of(*reply) : Error{Code::kUnavailable, reply.error().message};
      co_return cause.within(
          fmt::format("the bucket {} at {}", options_.bucket, options_.endpoint));
    }
    co_await sleep_for(loop_, pause);
  }
}

std::vector<std::string_view> elements(std::string_view xml, std::string_view name) {
  const std::string opening = fmt::format("<{}>", name);
  const std::string closing = fmt::format("</{}>", name);
  std::vector<std::string_view> found;
  for (size_t at = xml.find(opening); at != std::string_view::npos; at = xml.find(opening, at)) {
    at += opening.size();
    const size_t end = xml.find(closing, at);
    if (end == std::string_view::npos) break;
    found.push_back(xml.substr(at, end - at));
    at = end;
  }
  return found;
}

std::string text_of(std::string_view xml, std::string_view name) {
  constexpr std::array<std::pair<std::string_view, char>, 8> kEntities{{{"&amp;", '&'},
                                                                        {"&lt;", '<'},
                                                                        {"&gt;", '>'},
                                                                        {"&quot;", '"'},
                                                                        {"&apos;", '\''},
                                                                        {"&#34;", '"'},
                                                                        {"&#39;", '\''},
                                                                        {"&#43;", '+'}}};
  const auto all = elements(xml, name);
  std::string text;
  for (std::string_view rest = all.empty() ? "" : all.front(); !rest.empty();) {
    const auto* const entity = std::ranges::find_if(
        kEntities, [rest](const auto& one) { return rest.starts_with(one.first); });
    text += entity == kEntities.end() ? rest.front() : entity->second;
    rest.remove_prefix(entity == kEntities.end() ? 1 : entity->first.size());
  }
  return text;
}

}  // namespace sandbar::s3

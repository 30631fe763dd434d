#include "store/kube/credentials.h"

#include "base/encoding.h"
#include "store/kube/exec_plugin.h"
#include "store/work_queue.h"

namespace sandbar::kube {
namespace {

constexpr Duration kRereadInterval = 1min;

// If the token is a JWT that says.
std::optional<Time> expiry_of(std::string_view token) {
  const auto parts = split(token, '.');
  const Result<std::string> text = from_base64(parts.size() == 3 ? parts[1] : "");
  const Result<Json> claims = parse_json(text ? *text : "");
  const int64_t seconds = claims ? JsonView(*claims)["exp"].integer() : 0;
  if (seconds <= 0 || seconds > UINT32_MAX) return std::nullopt;
  return Time(std::chrono::seconds(seconds));
}

}  // namespace

Credentials::Credentials(net::Loop& loop, Config config)
    : loop_(loop), config_(std::move(config)), log_(loop), renewed_(loop) {}

Result<std::unique_ptr<Credentials>> Credentials::make(net::Loop& loop, Config config) {
  std::unique_ptr<Credentials> made(new Credentials(loop, std::move(config)));
  TRY_ASSIGN(Material material, read_files(made->config_));
  if (made->config_.exec) material.expires = Time();
  TRY(made->adopt(material));
  return made;
}

Result<Credentials::Material> Credentials::read_files(const Config& config) {
  Material material{config.token, config.tls};
  for (const auto& [file, text] :
       {std::pair(&config.token_file, &material.token),
        std::pair(&config.authorities_file, &material.tls.authorities),
        std::pair(&config.certificate_file, &material.tls.identity.certificate),
        std::pair(&config.key_file, &material.tls.identity.key)}) {
    if (file->empty()) continue;
    TRY_ASSIGN(*text, read_file(*file, size_t{4} << 20U));
    if (trim(*text).empty()) return fail(Code::kInvalid, "{} is empty", file->string());
  }
  material.token = std::string(trim(material.token));
  return material;
}

Task<Result<Credentials::Material>> Credentials::fetch() {
  auto read = [config = config_] { return read_files(config); };
  CO_TRY_ASSIGN(Material material, co_await offload(loop_, std::move(read)));
  if (!config_.exec) co_return material;
  CO_TRY_ASSIGN(ExecCredential printed, co_await run_plugin(loop_, *config_.exec));
  material.token = std::move(printed.token);
  material.tls.identity = std::move(printed.identity);
  material.expires = printed.expires;
  co_return material;
}

Result<> Credentials::adopt(const Material& material) {
  const bool same_tls = access_ && material.tls.identity == material_.tls.identity &&
                        material.tls.authorities == material_.tls.authorities;
  if (!same_tls) {
    TRY_ASSIGN(net::TlsClient tls, net::TlsClient::make(material.tls));
    access_ = std::make_shared<Access>(
        Access{material.token, std::make_shared<net::TlsClient>(std::move(tls))});
  } else if (material.token != material_.token) {
    access_ = std::make_shared<Access>(Access{material.token, access_->tls});
  }
  material_ = material;
  refused_ = false;
  const Time now = loop_.now();
  if (material.expires) {
    due_ = *material.expires - std::min<Duration>((*material.expires - now) / 10, 10s);
  } else {
    const bool rotates =
        !config_.exec && !(config_.token_file.empty() && config_.authorities_file.empty() &&
                           config_.certificate_file.empty() && config_.key_file.empty());
    due_ = rotates ? now + kRereadInterval : Time::max();
  }
  return {};
}

Task<> Credentials::renew() {
  const bool after_refusal = refused_;
  const Result<Material> fetched = co_await fetch();
  const Result<> adopted = fetched ? adopt(*fetched) : Result<>(fetched.error());
  failure_.reset();
  if (!adopted) {
    failure_ = Error{Code::kUnavailable, adopted.error().message}.within("get credentials");
    log_.warn("renewal", failure_->message);
  }
  const Time now = loop_.now();
  not_before_ = Time();
  if (!adopted || after_refusal) {
    not_before_ = now + backoff(loop_, std::min(++setbacks_ + 5, 11));
  } else if (due_ < now + 1s) {
    not_before_ = now + 1s;  // A plugin may hand back the same token until its last second.
  }
  renewed_.notify();
}

Task<Result<AccessPtr>> Credentials::current() {
  const Time now = loop_.now();
  const bool expired = material_.expires && *material_.expires <= now;
  if ((refused_ || now >= due_) && now >= not_before_ && renewal_.size() == 0) {
    renewal_.spawn(renew());
  }
  if (!refused_ && !expired) co_return access_;
  while (renewal_.size() > 0) co_await renewed_.wait();
  // A file that cannot be read again leaves what it last held, which may yet be accepted.
  if (failure_ && config_.exec) co_return *failure_;
  co_return access_;
}

void Credentials::refused(const AccessPtr& used) {
  if (used != access_) return;
  refused_ = true;
  if (setbacks_ == 0) not_before_ = Time();
}

std::string Credentials::describe() const {
  std::string text = "the lack of credentials in " + config_.source;
  if (config_.exec) {
    text = "the credentials from " + quote(config_.exec->command);
  } else if (!config_.token_file.empty()) {
    text = "the token in " + config_.token_file.string();
  } else if (!config_.token.empty()) {
    text = "the token of " + config_.source;
  } else if (!material_.tls.identity.key.empty()) {
    text = "the client certificate of " + config_.source;
  } else {
    return text;
  }
  if (const auto expiry = expiry_of(material_.token); expiry && *expiry <= loop_.now()) {
    return fmt::format("{}, which expired at {}", text, format_time(*expiry));
  }
  return text + ", which may have expired or been revoked";
}

}  // namespace sandbar::kube

#include "agent/settings.h"

#include <sys/stat.h>
#include <unistd.h>

#include "agent/folder.h"
#include "agent/message.h"
#include "base/digest.h"
#include "base/encoding.h"
#include "base/envd.h"
#include "base/file.h"
#include "base/template_protocol.h"
#include "net/envd_signature.h"

namespace sandbar::agent {
namespace {

std::string normal_path(std::string_view absolute) {
  std::string normal;
  for (const std::string_view step : split(absolute, '/')) {
    if (step == "..") {
      normal.resize(normal.empty() ? 0 : normal.rfind('/'));
    } else if (!step.empty() && step != ".") {
      normal.append("/").append(step);
    }
  }
  return normal.empty() ? "/" : normal;
}

Result<Account> fallback_account(const Accounts& accounts) {
  // Only root could become "user".
  if (auto user = accounts.find("user"); user && ::geteuid() == 0) return user;
  return accounts.own();
}

}  // namespace

Result<std::string> Caller::resolve(std::string_view path) const {
  if (path.empty()) path = workdir;
  if (path.find('\0') != std::string_view::npos) {
    return fail(Code::kInvalid, "path {} holds a NUL byte", quote(path));
  }
  if (path.starts_with('/')) return normal_path(path);
  if (path == "~" || path.starts_with("~/")) path.remove_prefix(1);
  return normal_path(join_path(account.home, path));
}

StringMap own_environment() {
  StringMap variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace(cut(*entry, '='));
  return variables;
}

Result<> check_variables(const StringMap& variables) {
  for (const auto& [name, value] : variables) {
    if (name.empty() || name.find('=') != std::string::npos) {
      return fail(Code::kInvalid, "{} cannot be the name of a variable", quote(name));
    }
    if (name.find('\0') != std::string::npos || value.find('\0') != std::string::npos) {
      return fail(Code::kInvalid, "variable {} holds a NUL byte", quote(name));
    }
  }
  return {};
}

Settings::Settings(const Options& options, StringMap environment)
    : container_user_(options.user),
      container_workdir_(options.workdir == "/" ? "" : options.workdir) {
  take_identity(std::move(environment));
}

void Settings::take_identity(StringMap environment) {
  environment_ = std::move(environment);
  init_digest_.clear();
  token_.clear();
  initialized_ = ended_ = false;
  if (const auto digest = environment_.extract(std::string(envd::kInitDigestVariable))) {
    init_digest_ = to_lower(digest.mapped());
  }
  environment_.try_emplace("PATH", kDefaultSearchPath);
}

void Settings::look_for_identity() {
  const Fd file(::open(envd::kIdentityFile, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat facts{};
  // The sandbox's root controls this process anyway. Its other users must not.
  if (!file || ::fstat(file.get(), &facts) != 0 || facts.st_uid != 0 || !S_ISREG(facts.st_mode))
    return;
  const auto text = read_all(file.get(), size_t{2} << 20U);
  if (!text || ::unlink(envd::kIdentityFile) != 0) return;
  StringMap environment;
  for (const std::string_view entry : split(*text, '\0')) environment.emplace(cut(entry, '='));
  take_identity(std::move(environment));
}

Result<> Settings::admit_host(const net::RequestHead& request) const {
  if (init_digest_.empty()) {
    return fail(Code::kUnauthenticated, "the agent was started without {}",
                envd::kInitDigestVariable);
  }
  if (secrets_equal(to_hex(sha256(request.headers.get(envd::kInitHeader))), init_digest_))
    return {};
  return fail(Code::kUnauthenticated, "{} is missing or wrong", envd::kInitHeader);
}

Result<> Settings::admit(const net::RequestHead& request) const {
  if (!initialized_) return fail(Code::kUnauthenticated, "the sandbox is not initialized yet");
  if (token_.empty() || secrets_equal(request.headers.get(envd::kTokenHeader), token_)) return {};
  return fail(Code::kUnauthenticated, "unauthorized access: {} is missing or wrong",
              envd::kTokenHeader);
}

Result<> Settings::admit_signed(const net::RequestHead& request, Time now) const {
  if (token_.empty() || !request.headers.get(envd::kTokenHeader).empty()) return admit(request);
  return net::check_envd_signature(request, token_, now);
}

Result<> Settings::init(std::string_view body) {
  TRY_ASSIGN(const Json json, parse_message(body, R"({"accessToken": "", "envVars": {"*": ""},
                                                     "defaultUser": "", "defaultWorkdir": "",
                                                     "ended": true})"));
  const JsonView message(json);
  StringMap variables = message["envVars"].present() ? message["envVars"].string_map() : variables_;
  TRY(check_variables(variables));
  variables_ = std::move(variables);
  variables_.try_emplace("E2B_SANDBOX", "true");
  token_ = std::string(message["accessToken"].text(token_));
  user_ = std::string(message["defaultUser"].text(user_));
  workdir_ = std::string(message["defaultWorkdir"].text(workdir_));
  ended_ = ended_ || message["ended"].flag();
  initialized_ = true;
  return {};
}

Result<> Settings::take_template(JsonView context) {
  StringMap variables = context["envVars"].string_map();
  TRY(check_variables(variables));
  template_variables_ = std::move(variables);
  template_user_ = context["user"].text();
  template_workdir_ = context["workdir"].text();
  return {};
}

Settings Settings::without_init() const {
  Settings plain = *this;
  plain.variables_.clear();
  plain.user_.clear();
  plain.workdir_.clear();
  return plain;
}

StringMap Settings::variables() const {
  StringMap merged = variables_;
  merged.insert(template_variables_.begin(), template_variables_.end());
  return merged;
}

Result<Caller> Settings::caller(std::string_view name) const {
  for (const std::string* fallback : {&user_, &template_user_, &container_user_}) {
    if (name.empty()) name = *fallback;
  }
  std::string workdir = template_workdir_.empty() ? container_workdir_ : template_workdir_;
  if (workdir == template_protocol::kHome) workdir.clear();
  TRY_ASSIGN(Accounts accounts, Accounts::load());
  TRY_ASSIGN(Account account, name.empty() ? fallback_account(accounts) : accounts.find(name));
  return Caller{std::move(accounts), std::move(account), workdir_.empty() ? workdir : workdir_};
}

Result<Caller> Settings::caller(const net::RequestHead& request) const {
  const auto [scheme, credentials] = cut(request.headers.get("Authorization"), ' ');
  if (!equal_ignoring_case(scheme, "Basic")) return caller("");
  const auto decoded = from_base64(trim(credentials));
  if (!decoded) return fail(Code::kUnauthenticated, "the Authorization header is not base64");
  return caller(cut(*decoded, ':').first);
}

StringMap Settings::environment_for(const Account& account, const StringMap& requested) const {
  const StringMap identity{
      {"HOME", account.home}, {"LOGNAME", account.name}, {"USER", account.name}};
  // An image that sets HOME or USER means them for its own user.
  const std::string_view own = cut(container_user_, ':').first;
  const bool is_own = own.empty() ? account.uid == ::geteuid()
                                  : own == account.name || own == std::to_string(account.uid);
  StringMap merged = requested;
  for (const StringMap* weaker : {&variables_, &template_variables_,
                                  is_own ? &environment_ : &identity, &identity, &environment_}) {
    merged.insert(weaker->begin(), weaker->end());
  }
  return merged;
}

}  // namespace sandbar::agent

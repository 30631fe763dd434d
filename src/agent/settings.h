#pragma once

#include <string>

#include "agent/accounts.h"
#include "agent/options.h"
#include "base/json.h"
#include "base/text.h"
#include "net/http.h"

namespace sandbar::agent {

inline constexpr std::string_view kDefaultSearchPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

StringMap own_environment();

// Whom a request acts as.
struct Caller {
  Accounts accounts;
  Account account;
  std::string workdir;  // Empty unless the sandbox has one.

  // An absolute, normal path. "~" and relative paths start at home; an empty path is the workdir.
  [[nodiscard]] Result<std::string> resolve(std::string_view path) const;
};

// Refuses a name or a value that an environment cannot hold.
Result<> check_variables(const StringMap& variables);

// What the agent was started with and what /init has told it since, and so who may do what.
class Settings {
 public:
  Settings(const Options& options, StringMap environment);

  // Whether the request comes from the host, which alone knows the init secret.
  [[nodiscard]] Result<> admit_host(const net::RequestHead& request) const;
  [[nodiscard]] Result<> admit(const net::RequestHead& request) const;
  // For /files, where a signature may stand in for the token.
  [[nodiscard]] Result<> admit_signed(const net::RequestHead& request, Time now) const;

  // Of a new sandbox, into which this process has been restored. Its token and its secret are void.
  void take_identity(StringMap environment);
  // Does so if the host has left envd::kIdentityFile.
  void look_for_identity();

  // A field that `body` leaves out keeps its value.
  Result<> init(std::string_view body);
  // A context of template_protocol, in place of the last. It ranks below what init() is told.
  Result<> take_template(JsonView context);
  // As they were before any init().
  [[nodiscard]] Settings without_init() const;
  [[nodiscard]] bool initialized() const { return initialized_; }
  [[nodiscard]] const std::string& token() const { return token_; }
  // Whether the host has said that the sandbox is killed.
  [[nodiscard]] bool ended() const { return ended_; }

  // An empty name is the default user.
  [[nodiscard]] Result<Caller> caller(std::string_view name) const;
  // The user that the Authorization header names.
  [[nodiscard]] Result<Caller> caller(const net::RequestHead& request) const;

  // Empty if the container runs as the agent does.
  [[nodiscard]] const std::string& container_user() const { return container_user_; }
  // The agent's own, less the init digest.
  [[nodiscard]] const StringMap& environment() const { return environment_; }
  // The sandbox's, over its template's.
  [[nodiscard]] StringMap variables() const;
  [[nodiscard]] StringMap environment_for(const Account& account, const StringMap& requested) const;

 private:
  StringMap environment_;
  std::string init_digest_;
  bool initialized_ = false;
  bool ended_ = false;
  std::string token_;
  StringMap variables_;
  std::string container_user_;
  std::string container_workdir_;
  std::string user_;
  std::string workdir_;
  StringMap template_variables_;
  std::string template_user_;
  std::string template_workdir_;
};

}  // namespace sandbar::agent

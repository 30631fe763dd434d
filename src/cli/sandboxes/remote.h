#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/api_client.h"
#include "cli/command.h"

namespace sandbar::cli {

struct SandboxOrder {
  std::string template_id = "base";
  Duration timeout = 1h;
  StringMap variables;
  StringMap metadata;
  bool internet = true;
};

// A sandbox as its user reaches it: through the E2B API, and its agent through the gateway.
class RemoteSandbox {
 public:
  static Task<Result<RemoteSandbox>> create(ApiClient api, SandboxOrder wanted);
  // By its id, or a beginning that no other has. It is neither woken nor given more time.
  static Task<Result<RemoteSandbox>> find(ApiClient api, std::string id);
  // The same, but one that is paused is refused, unless a request would wake it.
  static Task<Result<RemoteSandbox>> find_running(ApiClient api, std::string id);

  [[nodiscard]] std::string id() const { return view()["sandboxID"].string(); }
  // As the API gave it.
  [[nodiscard]] JsonView view() const { return view_; }
  [[nodiscard]] net::Loop& loop() const { return api_.loop(); }
  ApiClient& api() { return api_; }
  ApiClient& agent() { return agent_; }

  // POSTs to a route below its own, such as "pause".
  Task<Result<Json>> ask(std::string_view action, const Json& body);
  // Wakes it if need be, and has it live for at least `time` from now.
  Task<Result<Json>> connect(Duration time);
  Task<Result<Json>> pause(bool files_only);
  // A list, with a `sandbox` or an `error` for each clone.
  Task<Result<Json>> fork(size_t count, Duration lifetime);
  Task<Result<>> kill();

  // `user` may be empty, for the sandbox's default.
  [[nodiscard]] net::RequestHead call_head(std::string_view method, std::string_view type,
                                           std::string_view user = {}) const;
  [[nodiscard]] net::RequestHead file_head(std::string method, std::string_view path) const;
  // A unary call, such as "filesystem.Filesystem/Stat".
  Task<Result<Json>> call(std::string_view method, const Json& message, std::string_view user = {});

 private:
  RemoteSandbox(ApiClient api, ApiClient agent, Json view)
      : api_(std::move(api)), agent_(std::move(agent)), view_(std::move(view)) {}

  static Result<RemoteSandbox> of(const ApiClient& api, Json view);

  ApiClient api_;
  ApiClient agent_;
  Json view_;
};

// The parameter of a list that asks for sandboxes with all of these.
std::string metadata_query(const StringMap& metadata);

// The argument by which a command names its sandbox.
Flag sandbox_flag(std::string& id);
// Takes NAME=VALUE, any number of times. With `from_environment`, also a NAME whose value is ours.
Flag pairs_flag(std::string names, std::string help, StringMap& pairs, bool from_environment);
// Those of `create` and `run`.
std::vector<Flag> flags_for(SandboxOrder& wanted);

}  // namespace sandbar::cli

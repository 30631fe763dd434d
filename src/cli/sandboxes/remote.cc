#include "cli/sandboxes/remote.h"

#include <cstdlib>

#include "base/envd.h"
#include "net/connect.h"

namespace sandbar::cli {
namespace {

int64_t whole_seconds(Duration time) {
  return std::chrono::ceil<std::chrono::seconds>(time).count();
}

std::string path_of_sandbox(std::string_view id) { return "/sandboxes/" + net::percent_encode(id); }

Task<Result<std::string>> only_id_from(ApiClient& api, std::string beginning) {
  CO_TRY_ASSIGN(const JsonArray all, co_await api.list("/v2/sandboxes?limit=100"));
  std::vector<std::string> ids;
  for (const JsonView sandbox : all) {
    if (sandbox["sandboxID"].text().starts_with(beginning)) {
      ids.push_back(sandbox["sandboxID"].string());
    }
  }
  if (ids.size() == 1) co_return ids.front();
  if (ids.empty()) {
    co_return fail(Code::kNotFound, "there is no sandbox {}: `sandbar ls` shows them",
                   quote(beginning));
  }
  co_return fail(Code::kInvalid, "{} sandboxes begin with {}: give more of the id", ids.size(),
                 quote(beginning));
}

}  // namespace

Result<RemoteSandbox> RemoteSandbox::of(const ApiClient& api, Json view) {
  TRY_ASSIGN(ApiClient agent, api.for_sandbox(JsonView(view)["sandboxID"].text(), envd::kPort));
  return RemoteSandbox(api, std::move(agent), std::move(view));
}

Task<Result<RemoteSandbox>> RemoteSandbox::create(ApiClient api, SandboxOrder wanted) {
  JsonObject body{{"templateID", wanted.template_id},
                  {"timeout", whole_seconds(wanted.timeout)},
                  {"envVars", json_of(wanted.variables)},
                  {"metadata", json_of(wanted.metadata)}};
  if (!wanted.internet) body["allow_internet_access"] = false;
  const std::string text = to_json(body);
  Result<Json> made = co_await api.call("POST", "/v2/sandboxes", text);
  if (made.failed_with(Code::kNotFound)) {
    co_return fail(Code::kNotFound, "{}. An image's name starts with its registry's host",
                   made.error().message);
  }
  CO_TRY(made);
  co_return of(api, std::move(*made));
}

Task<Result<RemoteSandbox>> RemoteSandbox::find(ApiClient api, std::string id) {
  if (id.empty()) co_return fail(Code::kInvalid, "the sandbox's id is empty");
  Result<Json> view = co_await api.call("GET", path_of_sandbox(id));
  if (view.failed_with(Code::kNotFound)) {
    CO_TRY_ASSIGN(id, co_await only_id_from(api, id));
    view = co_await api.call("GET", path_of_sandbox(id));
  }
  CO_TRY(view);
  co_return of(api, std::move(*view));
}

Task<Result<RemoteSandbox>> RemoteSandbox::find_running(ApiClient api, std::string id) {
  CO_TRY_ASSIGN(RemoteSandbox sandbox, co_await find(std::move(api), std::move(id)));
  if (sandbox.view()["state"].text() == "paused" &&
      !sandbox.view()["lifecycle"]["autoResume"].flag()) {
    co_return fail(Code::kConflict, "the sandbox is paused: `sandbar resume {}` wakes it",
                   sandbox.id());
  }
  co_return sandbox;
}

Task<Result<Json>> RemoteSandbox::ask(std::string_view action, const Json& body) {
  return api_.call("POST", fmt::format("{}/{}", path_of_sandbox(id()), action), to_json(body));
}

Task<Result<Json>> RemoteSandbox::connect(Duration time) {
  return ask("connect", JsonObject{{"timeout", whole_seconds(time)}});
}

Task<Result<Json>> RemoteSandbox::pause(bool files_only) {
  return ask("pause", files_only ? JsonObject{{"memory", false}} : JsonObject());
}

Task<Result<Json>> RemoteSandbox::fork(size_t count, Duration lifetime) {
  return ask("fork", JsonObject{{"count", count}, {"timeout", whole_seconds(lifetime)}});
}

Task<Result<>> RemoteSandbox::kill() {
  CO_TRY(co_await api_.call("DELETE", path_of_sandbox(id())));
  co_return Result<>();
}

net::RequestHead RemoteSandbox::call_head(std::string_view method, std::string_view type,
                                          std::string_view user) const {
  return net::connect_call(method, type, view()["envdAccessToken"].text(), user);
}

net::RequestHead RemoteSandbox::file_head(std::string method, std::string_view path) const {
  net::RequestHead request =
      request_of(std::move(method), "/files?path=" + net::percent_encode(path));
  request.headers.set(envd::kTokenHeader, view()["envdAccessToken"].text());
  request.headers.set("Content-Type", "application/octet-stream");
  return request;
}

Task<Result<Json>> RemoteSandbox::call(std::string_view method, const Json& message,
                                       std::string_view user) {
  return agent_.call(call_head(method, "application/json", user), to_json(message));
}

std::string metadata_query(const StringMap& metadata) {
  std::vector<std::string> pairs;
  // Each is encoded twice before the whole is, as the SDKs do it.
  const auto twice = [](std::string_view text) {
    return net::percent_encode(net::percent_encode(text));
  };
  for (const auto& [name, value] : metadata) pairs.push_back(twice(name) + "=" + twice(value));
  return "metadata=" + net::percent_encode(join(pairs, "&"));
}

Flag sandbox_flag(std::string& id) {
  return required(
      offering(Flag::Offer::kSandboxes, flag("id", "The sandbox's id, or its beginning", id)));
}

Flag pairs_flag(std::string names, std::string help, StringMap& pairs, bool from_environment) {
  return {std::move(names), std::move(help),
          [&pairs, from_environment](std::string_view text) -> Result<> {
            const auto [name, value] = cut(text, '=');
            if (name.empty() || name.ends_with('!') || (name == text && !from_environment)) {
              return fail(Code::kInvalid, "{} is not NAME=VALUE", quote(text));
            }
            const std::string key(name);
            if (name != text) {
              pairs[key] = value;
            } else if (const char* own = std::getenv(key.c_str())) {  // NOLINT(*-mt-unsafe)
              pairs[key] = own;
            }
            return {};
          }};
}

std::vector<Flag> flags_for(SandboxOrder& wanted) {
  return {flag("--template", "A template, a snapshot or an image with its registry's host",
               wanted.template_id),
          pairs_flag("-l,--label", "NAME=VALUE for its metadata", wanted.metadata, false),
          flag("--internet", "With =false, it can connect nowhere", wanted.internet)};
}

}  // namespace sandbar::cli

#include "store/kube/config.h"

#include <unistd.h>

#include <algorithm>

#include "base/encoding.h"
#include "objects/documents.h"

namespace sandbar::kube {
namespace {

// A named cluster, user or context. Its paths are relative to its own file.
struct ConfigEntry {
  Json body;
  Path file;

  JsonView operator[](std::string_view field) const { return JsonView(body)[field]; }
  [[nodiscard]] Path path(std::string_view text) const {
    return text.empty() ? Path() : file.parent_path() / text;
  }
};

// Several files as one: the first to define something wins.
struct Kubeconfig {
  std::string current_context;
  std::map<std::pair<std::string, std::string>, ConfigEntry> entries;  // By sort and name.

  [[nodiscard]] Result<const ConfigEntry*> find(const std::string& sort,
                                                const std::string& name) const {
    const auto found = entries.find({sort, name});
    if (found != entries.end()) return &found->second;
    return fail(Code::kInvalid, "there is no {} {}", sort, quote(name));
  }
};

Result<> merge_file(Kubeconfig& merged, const Path& file) {
  TRY_ASSIGN(const std::string text, read_file(file));
  const auto documents = read_documents(text);
  if (!documents) return documents.error().within(file.string());
  if (documents->all.empty()) return {};
  const JsonView root = documents->all.front().value;
  if (!root.json().is_object() || root["kind"].text("Config") != "Config") {
    return fail(Code::kInvalid, "{} is not a kubeconfig", file.string());
  }
  if (merged.current_context.empty()) merged.current_context = root["current-context"].text();
  std::error_code ignored;
  const Path whole = std::filesystem::absolute(file, ignored);
  for (const std::string sort : {"cluster", "user", "context"}) {
    for (const JsonView entry : root[sort + "s"].items()) {
      merged.entries.try_emplace({sort, entry["name"].string()},
                                 ConfigEntry{entry[sort].json(), whole});
    }
  }
  return {};
}

using KnownFields = std::initializer_list<std::pair<std::string_view, boost::json::kind>>;

// Refuses what we would otherwise ignore.
Result<> check_fields(JsonView body, KnownFields known) {
  if (body.present() && !body.json().is_object()) return fail(Code::kInvalid, "it is not a map");
  for (const auto& [key, value] : body.fields()) {
    const std::string_view name = key;
    if (value.is_null() || value == "" || value == JsonArray() || value == JsonObject()) continue;
    const auto* field = std::ranges::find(known, name, [](const auto& pair) { return pair.first; });
    if (field == known.end()) return fail(Code::kUnsupported, "{} is not supported", quote(name));
    if (value.kind() != field->second) {
      return fail(Code::kInvalid, "{} must be of type {}", name,
                  std::string_view(boost::json::to_string(field->second)));
    }
  }
  return {};
}

// `field` names a file, and `field`-data holds the text itself.
Result<> read_pem(const ConfigEntry& entry, const std::string& field, std::string& pem,
                  Path& file) {
  std::string data = entry[field + "-data"].string();
  std::erase_if(data, [](char c) { return c == '\n' || c == '\r'; });
  if (data.empty()) file = entry.path(entry[field].text());
  Result<std::string> text = file.empty() ? from_base64(data) : read_file(file);
  if (!text) return text.error().within(file.empty() ? field + "-data" : field);
  if (!file.empty() && text->empty()) {
    return fail(Code::kInvalid, "{}: {} is empty", field, file.string());
  }
  pem = std::move(*text);
  return {};
}

Result<> read_cluster(const ConfigEntry& cluster, Config& config) {
  using enum boost::json::kind;
  TRY(check_fields(cluster.body, {{"server", string},
                                  {"tls-server-name", string},
                                  {"insecure-skip-tls-verify", bool_},
                                  {"certificate-authority", string},
                                  {"certificate-authority-data", string},
                                  {"disable-compression", bool_},
                                  {"extensions", array}}));
  TRY_ASSIGN(config.server, Server::parse(cluster["server"].text()));
  config.tls_name = cluster["tls-server-name"].text();
  config.tls.verify = !cluster["insecure-skip-tls-verify"].flag();
  TRY(read_pem(cluster, "certificate-authority", config.tls.authorities, config.authorities_file));
  if (!config.tls.verify && !config.tls.authorities.empty()) {
    return fail(Code::kInvalid, "insecure-skip-tls-verify contradicts certificate-authority");
  }
  return {};
}

Json cluster_for_plugin(const ConfigEntry& cluster, const Config& config) {
  JsonObject info{{"server", config.server.url()}};
  if (!config.tls_name.empty()) info["tls-server-name"] = config.tls_name;
  if (!config.tls.verify) info["insecure-skip-tls-verify"] = true;
  if (!config.tls.authorities.empty()) {
    info["certificate-authority-data"] = to_base64(config.tls.authorities);
  }
  for (const JsonView extension : cluster["extensions"].items()) {
    if (extension["name"].text() == "client.authentication.k8s.io/exec") {
      info["config"] = extension["extension"].json();
    }
  }
  return info;
}

Result<ExecPlugin> read_exec(const ConfigEntry& user, const Json& cluster_info) {
  using enum boost::json::kind;
  const JsonView exec = user["exec"];
  TRY(check_fields(exec, {{"apiVersion", string},
                          {"command", string},
                          {"args", array},
                          {"env", array},
                          {"installHint", string},
                          {"provideClusterInfo", bool_},
                          {"interactiveMode", string}}));
  ExecPlugin plugin{.command = exec["command"].string(),
                    .args = exec["args"].strings(),
                    .api_version = exec["apiVersion"].string(),
                    .install_hint = exec["installHint"].string()};
  if (plugin.api_version != "client.authentication.k8s.io/v1" &&
      plugin.api_version != "client.authentication.k8s.io/v1beta1") {
    return fail(Code::kUnsupported, "apiVersion {} is not supported", quote(plugin.api_version));
  }
  if (exec["interactiveMode"].text() == "Always") {
    return fail(Code::kUnsupported, "interactiveMode Always is not supported");
  }
  if (plugin.command.empty()) return fail(Code::kInvalid, "command is required");
  if (!std::ranges::all_of(exec["args"].items(), &Json::is_string)) {
    return fail(Code::kInvalid, "args must be strings");
  }
  if (plugin.command.find('/') != std::string::npos) plugin.command = user.path(plugin.command);
  for (const JsonView variable : exec["env"].items()) {
    if (variable["name"].text().empty() || !variable["value"].json().is_string()) {
      return fail(Code::kInvalid, "each of env must have a name and a value that are strings");
    }
    plugin.env[variable["name"].string()] = variable["value"].text();
  }
  Json info = JsonObject{{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}};
  place(info, {"spec", "interactive"}) = false;
  if (exec["provideClusterInfo"].flag()) place(info, {"spec", "cluster"}) = cluster_info;
  plugin.env["KUBERNETES_EXEC_INFO"] = to_json(info);
  return plugin;
}

Result<> read_user(const ConfigEntry& user, const ConfigEntry& cluster, Config& config) {
  using enum boost::json::kind;
  TRY(check_fields(user.body, {{"token", string},
                               {"tokenFile", string},
                               {"client-certificate", string},
                               {"client-certificate-data", string},
                               {"client-key", string},
                               {"client-key-data", string},
                               {"exec", object},
                               {"extensions", array}}));
  config.token = trim(user["token"].text());
  config.token_file = user.path(user["tokenFile"].text());
  net::TlsIdentity& identity = config.tls.identity;
  TRY(read_pem(user, "client-certificate", identity.certificate, config.certificate_file));
  TRY(read_pem(user, "client-key", identity.key, config.key_file));
  if (identity.certificate.empty() != identity.key.empty()) {
    return fail(Code::kInvalid, "client-certificate and client-key must be given together");
  }
  // As with kubectl, a plugin is not asked when there are other credentials.
  if (user["exec"].present() && config.token.empty() && config.token_file.empty() &&
      identity.key.empty()) {
    Result<ExecPlugin> plugin = read_exec(user, cluster_for_plugin(cluster, config));
    if (!plugin) return plugin.error().within("exec");
    config.exec = std::move(*plugin);
  }
  return {};
}

Result<Config> read_context(const Kubeconfig& merged, const std::string& name) {
  if (name.empty()) return fail(Code::kInvalid, "current-context is not set");
  TRY_ASSIGN(const ConfigEntry* context, merged.find("context", name));
  Config config{.source = fmt::format("context {} of {}", quote(name), context->file.string()),
                .ns = (*context)["namespace"].string()};
  const std::string cluster_name = (*context)["cluster"].string();
  TRY_ASSIGN(const ConfigEntry* cluster, merged.find("cluster", cluster_name));
  if (const Result<> read = read_cluster(*cluster, config); !read) {
    return read.error().within("cluster " + quote(cluster_name));
  }
  const std::string user_name = (*context)["user"].string();
  if (user_name.empty()) return config;
  TRY_ASSIGN(const ConfigEntry* user, merged.find("user", user_name));
  if (const Result<> read = read_user(*user, *cluster, config); !read) {
    return read.error().within("user " + quote(user_name));
  }
  return config;
}

Result<Config> from_files(const std::vector<std::string>& files, const std::string& context) {
  Kubeconfig merged;
  for (const std::string& file : files) {
    if (const Result<> read = merge_file(merged, file); !read) {
      return read.error().within("kubeconfig");
    }
  }
  Result<Config> config = read_context(merged, context.empty() ? merged.current_context : context);
  if (!config) return config.error().within("kubeconfig " + join(files, ":"));
  return config;
}

Result<Config> from_pod(const Path& account, const std::string& host, const std::string& port) {
  Config config{.source = "the pod's service account",
                .token_file = account / "token",
                .authorities_file = account / "ca.crt"};
  const std::string bracketed = host.find(':') == std::string::npos ? host : "[" + host + "]";
  TRY_ASSIGN(config.server, Server::parse(fmt::format("https://{}:{}", bracketed, port)));
  TRY_ASSIGN(config.tls.authorities, read_file(config.authorities_file));
  if (const auto ns = read_file(account / "namespace")) config.ns = trim(*ns);
  return config;
}

bool is_there(const Path& file) { return ::access(file.c_str(), F_OK) == 0; }

}  // namespace

Result<Server> Server::parse(std::string_view url) {
  Error malformed =
      fail(Code::kInvalid, "server {} is not of the form https://host[:port][/path]", quote(url));
  Server server{.tls = !url.starts_with("http://")};
  if (url.starts_with("https://") || !server.tls) url.remove_prefix(url.find("//") + 2);
  const auto odd = [](char c) { return c <= ' ' || c > '~' || c == '?' || c == '#' || c == '@'; };
  if (std::ranges::any_of(url, odd)) return malformed;
  while (url.ends_with('/')) url.remove_suffix(1);
  std::string host(cut(url, '/').first);
  server.prefix = url.substr(host.size());
  if (host.ends_with(']') || host.find(':') == std::string::npos) {
    host += server.tls ? ":443" : ":80";
  }
  const Result<net::Address> address = net::Address::parse(host);
  if (!address || address->port == 0) return malformed;
  server.address = *address;
  return server;
}

std::string Server::url() const {
  return fmt::format("{}://{}{}", tls ? "https" : "http", address.to_string(), prefix);
}

Result<Config> load_config(const ConfigSources& sources) {
  const auto variable = [&sources](std::string_view name) {
    const auto found = sources.env.find(name);
    return found == sources.env.end() ? std::string() : found->second;
  };
  if (!sources.kubeconfig.empty()) return from_files({sources.kubeconfig}, sources.context);
  if (const std::string list = variable("KUBECONFIG"); !list.empty()) {
    std::vector<std::string> files;
    for (const std::string_view file : split(list, ':')) {
      if (is_there(file)) files.emplace_back(file);
    }
    if (files.empty()) return fail(Code::kNotFound, "no file of KUBECONFIG={} exists", quote(list));
    return from_files(files, sources.context);
  }
  const std::string host = variable("KUBERNETES_SERVICE_HOST");
  if (!host.empty() && sources.context.empty() && is_there(sources.service_account / "token")) {
    Result<Config> config =
        from_pod(sources.service_account, host, variable("KUBERNETES_SERVICE_PORT"));
    if (!config) return config.error().within("the pod's service account");
    return config;
  }
  const Path own = Path(variable("HOME")) / ".kube/config";
  if (!variable("HOME").empty() && is_there(own)) return from_files({own}, sources.context);
  return fail(Code::kNotFound,
              "no cluster is configured: there is no --kubeconfig, $KUBECONFIG or ~/.kube/config, "
              "and {}",
              host.empty() ? "this is not a pod" : "this pod has no service account token");
}

Result<Config> load_own_config(const Path& kubeconfig, std::string context) {
  ConfigSources sources{.kubeconfig = kubeconfig, .context = std::move(context)};
  for (char** entry = environ; *entry != nullptr; ++entry) sources.env.emplace(cut(*entry, '='));
  return load_config(sources);
}

}  // namespace sandbar::kube

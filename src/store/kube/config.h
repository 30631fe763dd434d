#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "net/tls.h"

namespace sandbar::kube {

// Where an API server is: "https://host[:port][/prefix]".
struct Server {
  bool tls = true;
  net::Address address;
  std::string prefix;  // Before every path. No slash at its end.

  static Result<Server> parse(std::string_view url);
  [[nodiscard]] std::string url() const;
};

// A program that prints an ExecCredential.
struct ExecPlugin {
  std::string command;
  std::vector<std::string> args;
  StringMap env;  // On top of ours, with KUBERNETES_EXEC_INFO.
  std::string api_version;
  std::string install_hint;
  Duration time_limit = 60s;
};

// How to reach one cluster, and as whom.
struct Config {
  std::string source;  // For the log: which file and context, or that it is the pod's own.
  Server server;
  std::string tls_name;  // What the server's certificate must hold, if not its host.
  net::TlsClientOptions tls;
  std::string ns;  // The context's or the pod's namespace. Empty if it names none.

  std::string token;
  // These are read again every minute and after a 401, since they rotate.
  Path token_file;
  Path authorities_file;
  Path certificate_file;
  Path key_file;
  std::optional<ExecPlugin> exec;
};

// What load_config() looks at.
struct ConfigSources {
  Path kubeconfig;      // The flag.
  std::string context;  // If not the current one.
  StringMap env;
  Path service_account = "/var/run/secrets/kubernetes.io/serviceaccount";
};

// From the first of: `kubeconfig`, the files in $KUBECONFIG, the pod's service account, and
// ~/.kube/config. A setting that is not supported is refused by name. It blocks.
Result<Config> load_config(const ConfigSources& sources);
// The same, with this process's environment. `kubeconfig` may be empty.
Result<Config> load_own_config(const Path& kubeconfig, std::string context = {});

}  // namespace sandbar::kube

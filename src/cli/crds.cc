#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "objects/crd.h"
#include "objects/yaml.h"

namespace sandbar::cli {
namespace {

struct CrdOptions {
  Dialects dialects;
  std::string webhook_service;
};

Result<> print_crds(const CrdOptions& options) {
  const auto [ns, name] = cut(options.webhook_service, '/');
  if (!options.webhook_service.empty() && (ns.empty() || name.empty())) {
    return fail(Code::kInvalid, "--webhook-service: {} is not NAMESPACE/NAME",
                quote(options.webhook_service));
  }
  std::string text;
  for (const Kind& kind : kinds::all()) {
    if (!is_custom(kind) || !options.dialects.serves(kind)) continue;
    Object crd = crd_of(kind);
    if (!name.empty() && !kind.older.empty())
      convert_through(crd, {std::string(ns), std::string(name)});
    text += "---\n" + to_yaml(crd.json());
  }
  return print(text);
}

}  // namespace

Command crds_command() {
  auto options = std::make_shared<CrdOptions>();
  return {"crds",
          "Print every CRD, for `kubectl apply --server-side -f -`",
          {dialects_flag(options->dialects),
           flag("--webhook-service",
                "Serve older versions too, through the controller's Service NAMESPACE/NAME",
                options->webhook_service)},
          [options] { return print_crds(*options); }};
}

}  // namespace sandbar::cli

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/printer.h"
#include "cli/sandboxes/remote.h"
#include "cli/sandboxes/views.h"

namespace sandbar::cli {
namespace {

struct LifecycleOptions {
  std::vector<std::string> ids;
  std::string id;
  SandboxOrder sandbox;
  std::string template_id;
  std::string state;
  std::string output;
  bool quiet = false;
  bool files_only = false;
  size_t count = 1;
};

Task<Result<>> create_sandbox(net::Loop& loop, const LifecycleOptions& options) {
  CO_TRY_ASSIGN(const ApiClient api, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(const RemoteSandbox made, co_await RemoteSandbox::create(api, options.sandbox));
  co_return print((options.output.empty() ? made.id() : to_pretty_json(made.view().json())) + "\n");
}

std::string query_of(const LifecycleOptions& options) {
  std::string query = "limit=100";
  if (!options.state.empty()) query += "&state=" + options.state;
  if (!options.template_id.empty())
    query += "&template=" + net::percent_encode(options.template_id);
  if (!options.sandbox.metadata.empty()) query += "&" + metadata_query(options.sandbox.metadata);
  return query;
}

Task<Result<>> list_sandboxes(net::Loop& loop, const LifecycleOptions& options) {
  CO_TRY_ASSIGN(ApiClient api, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(JsonArray rows, co_await api.list("/v2/sandboxes?" + query_of(options)));
  if (!options.output.empty()) co_return print(to_pretty_json(rows) + "\n");
  if (options.quiet) {
    std::string ids;
    for (const JsonView row : rows) ids += row["sandboxID"].string() + "\n";
    co_return print(ids);
  }
  if (rows.empty()) {
    co_return write_all(STDERR_FILENO, "No sandboxes found. `sandbar create` makes one.\n");
  }
  for (Json& row : rows) {
    place(row, {"endAt"}) = time_left(row, loop.now());
    place(row, {"metadata"}) = pairs_text(JsonView(row)["metadata"], 60);
  }
  co_return print(table_of(rows,
                           {{"Id", ".sandboxID"},
                            {"Template", ".templateID"},
                            {"State", ".state"},
                            {"Age", ".startedAt", true},
                            {"Left", ".endAt"},
                            {"Metadata", ".metadata"}},
                           loop.now()));
}

using SandboxAction = Task<Result<>> (*)(RemoteSandbox&, const LifecycleOptions&);

Task<Result<>> kill_one(RemoteSandbox& sandbox, const LifecycleOptions& /*options*/) {
  return sandbox.kill();
}

Task<Result<>> pause_one(RemoteSandbox& sandbox, const LifecycleOptions& options) {
  CO_TRY(co_await sandbox.pause(options.files_only));
  co_return Result<>();
}

Task<Result<>> resume_one(RemoteSandbox& sandbox, const LifecycleOptions& options) {
  CO_TRY(co_await sandbox.connect(options.sandbox.timeout));
  co_return Result<>();
}

template <SandboxAction kAction>
Task<Result<>> for_each_named(net::Loop& loop, const LifecycleOptions& options) {
  CO_TRY_ASSIGN(const ApiClient api, ApiClient::from_environment(loop));
  Failures failures;
  for (const std::string& id : options.ids) {
    Result<RemoteSandbox> sandbox = co_await RemoteSandbox::find(api, id);
    if (!sandbox) {
      CO_TRY(failures.add(sandbox.error()));
    } else if (const Result<> done = co_await kAction(*sandbox, options); !done) {
      CO_TRY(failures.add(done.error().within(sandbox->id())));
    } else {
      CO_TRY(print(sandbox->id() + "\n"));
    }
  }
  co_return failures.outcome();
}

Task<Result<>> fork_sandbox(net::Loop& loop, const LifecycleOptions& options) {
  CO_TRY_ASSIGN(const ApiClient api, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(RemoteSandbox source, co_await RemoteSandbox::find(api, options.id));
  CO_TRY_ASSIGN(const Json clones, co_await source.fork(options.count, options.sandbox.timeout));
  Failures failures;
  std::string ids;
  for (const JsonView clone : JsonView(clones).items()) {
    if (clone["sandbox"].present()) {
      ids += clone["sandbox"]["sandboxID"].string() + "\n";
    } else {
      CO_TRY(failures.add(fail(Code::kInternal, "a clone: {}", clone["error"]["message"].text())));
    }
  }
  CO_TRY(print(options.output.empty() ? ids : to_pretty_json(clones) + "\n"));
  co_return failures.outcome();
}

}  // namespace

std::vector<Command> lifecycle_commands() {
  const auto options = std::make_shared<LifecycleOptions>();
  const Flag output = json_flag(options->output);
  const Flag ids = required(offering(
      Flag::Offer::kSandboxes, flag("ids", "Sandboxes' ids, or their beginnings", options->ids)));
  const Flag timeout = flag("--timeout", "How long it lives from now", options->sandbox.timeout);
  std::vector<Flag> creation = flags_for(options->sandbox);
  creation.insert(creation.end(), {pairs_flag("-e,--env", "NAME=VALUE, or a NAME of ours",
                                              options->sandbox.variables, true),
                                   timeout, output});
  return {
      {"create", "Make a sandbox, and print its id", creation, on_a_loop(create_sandbox, options)},
      {"ls",
       "Show sandboxes",
       {pairs_flag("-l,--label", "Those with this NAME=VALUE in their metadata",
                   options->sandbox.metadata, false),
        flag("--template", "Those of this template", options->template_id),
        one_of({"running", "paused"}, flag("--state", "Those in this state", options->state)),
        flag("-q,--quiet", "Print only ids", options->quiet), output},
       on_a_loop(list_sandboxes, options)},
      {"kill", "End sandboxes", {ids}, on_a_loop(for_each_named<kill_one>, options)},
      {"pause",
       "Pause sandboxes",
       {ids,
        flag("--files-only", "End their processes, and keep their files", options->files_only)},
       on_a_loop(for_each_named<pause_one>, options)},
      {"resume",
       "Wake sandboxes, or give running ones more time",
       {ids, timeout},
       on_a_loop(for_each_named<resume_one>, options)},
      {"fork",
       "Clone a running sandbox, and print the clones' ids",
       {sandbox_flag(options->id), flag("-c,--count", "How many", options->count), timeout, output},
       on_a_loop(fork_sandbox, options)}};
}

}  // namespace sandbar::cli

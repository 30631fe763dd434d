#include "cli/api_client.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/manifests.h"
#include "cli/printer.h"
#include "objects/versions.h"

namespace sandbar::cli {
namespace {

struct ObjectOptions {
  std::string kind;
  std::vector<std::string> names;
  std::vector<std::string> files;
  bool recursive = false;
  std::string ns;
  bool all_namespaces = false;
  std::string selector;
  std::string output;
  bool watch = false;
};

struct Target {
  const Kind* kind;
  Key key;
  std::string resource = kind->resource();

  [[nodiscard]] std::string path() const { return object_path(resource, key.ns, key.name); }
};

// What "KIND [NAME...]" or "KIND/NAME", and the flags, choose.
struct Choice {
  const Kind* kind = nullptr;
  std::string resource;  // With the version, if an older one was asked for.
  std::string ns;
  std::vector<std::string> names;
  std::string list_path;
};

Result<Choice> choice_of(const ObjectOptions& options) {
  const auto [kind, name] = cut(options.kind, '/');
  Choice choice{.ns = options.ns.empty() ? "default" : options.ns, .names = options.names};
  TRY_ASSIGN(const KindVersion version, KindVersion::named(kind));
  choice.kind = version.kind;
  choice.resource = version.resource();
  if (!name.empty()) choice.names.emplace(choice.names.begin(), name);
  if (!choice.names.empty() && (!options.selector.empty() || options.all_namespaces)) {
    return fail(Code::kInvalid, "a name cannot go with --selector or --all-namespaces");
  }
  choice.list_path =
      fmt::format("{}/{}?namespace={}&labelSelector={}", kObjectsPath, choice.resource,
                  options.all_namespaces ? "" : net::percent_encode(choice.ns),
                  net::percent_encode(options.selector));
  return choice;
}

Result<> print_warning(std::string_view text) {
  return write_all(STDERR_FILENO, fmt::format("Warning: {}\n", text));
}

Result<std::vector<Manifest>> manifests_of(const ObjectOptions& options) {
  TRY_ASSIGN(Manifests manifests, read_manifests(options.files, options.recursive, options.ns));
  for (const std::string& warning : manifests.warnings) TRY(print_warning(warning));
  return std::move(manifests.all);
}

Task<Result<>> apply_all(net::Loop& loop, const ObjectOptions& options) {
  CO_TRY_ASSIGN(const auto manifests, manifests_of(options));
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  Failures failures;
  for (const Manifest& manifest : manifests) {
    const auto reply =
        co_await client.call("POST", std::string(kObjectsPath), to_json(manifest.object.json()));
    if (reply) {
      CO_TRY(print(fmt::format("{} {}\n", full_name(*manifest.kind, manifest.object.name()),
                               JsonView(*reply)["outcome"].text())));
      if (const JsonView warning = JsonView(*reply)["warning"]; warning.present()) {
        CO_TRY(print_warning(warning.text()));
      }
      continue;
    }
    if (Failures::ends_command(reply.error())) co_return reply.error();
    CO_TRY(failures.add(manifest.locate(reply.error())));
  }
  co_return failures.outcome();
}

// A bare name means the first kind that has it, which may not be the one that was meant.
std::string nothing_found(const Kind& kind) {
  for (const Kind& other : kinds::all()) {
    if (other.plural != kind.plural || &other == &kind) continue;
    return fmt::format("No {} found. {} is another kind.\n", kind.resource(), other.resource());
  }
  return fmt::format("No {} found.\n", kind.plural);
}

Task<Result<>> show(net::Loop& loop, const ObjectOptions& options) {
  CO_TRY_ASSIGN(const Choice choice, choice_of(options));
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  Printer printer(*choice.kind, options.output, options.all_namespaces);
  std::vector<Json> objects;
  for (const std::string& name : choice.names) {
    const Target target{choice.kind, {choice.ns, name}, choice.resource};
    CO_TRY_ASSIGN(Json object, co_await client.call("GET", target.path()));
    objects.push_back(std::move(object));
  }
  if (options.watch) {
    const std::function<Result<>(JsonView)> show_event = [&](JsonView event) -> Result<> {
      if (event["type"].text() == "ERROR")
        return Error{Code::kExhausted, event["message"].string()};
      const std::string_view name = event["object"]["metadata"]["name"].text();
      if (!choice.names.empty() && std::ranges::count(choice.names, name) == 0) return {};
      return print(printer.one(event["object"].json(), loop.now()));
    };
    co_return co_await client.follow(choice.list_path + "&watch=true", show_event);
  }
  if (objects.size() == 1) co_return print(printer.one(objects.front(), loop.now()));
  if (objects.empty()) {
    CO_TRY_ASSIGN(const Json listing, co_await client.call("GET", choice.list_path));
    objects.assign(JsonView(listing)["items"].items().begin(),
                   JsonView(listing)["items"].items().end());
  }
  const std::string text = printer.list(objects, loop.now());
  if (!text.empty()) co_return print(text);
  co_return write_all(STDERR_FILENO, nothing_found(*choice.kind));
}

Task<Result<std::vector<Target>>> targets_of(ApiClient& client, const ObjectOptions& options) {
  std::vector<Target> targets;
  if (options.kind.empty() == options.files.empty() ||
      (!options.files.empty() && !options.selector.empty())) {
    co_return fail(Code::kInvalid, "give KIND NAME, KIND -l SELECTOR or -f FILE");
  }
  if (!options.files.empty()) {
    CO_TRY_ASSIGN(const auto manifests, manifests_of(options));
    for (const Manifest& manifest : manifests)
      targets.push_back({manifest.kind, manifest.object.key()});
    co_return targets;
  }
  CO_TRY_ASSIGN(const Choice choice, choice_of(options));
  for (const std::string& name : choice.names) targets.push_back({choice.kind, {choice.ns, name}});
  if (!targets.empty()) co_return targets;
  if (trim(options.selector).empty()) co_return fail(Code::kInvalid, "give a NAME, or -l SELECTOR");
  CO_TRY_ASSIGN(const Json listing, co_await client.call("GET", choice.list_path));
  for (const Json& item : JsonView(listing)["items"].items()) {
    targets.push_back({choice.kind, Object(item).key()});
  }
  co_return targets;
}

Task<Result<>> remove_all(net::Loop& loop, const ObjectOptions& options) {
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(const auto targets, co_await targets_of(client, options));
  Failures failures;
  for (const Target& target : targets) {
    const auto reply = co_await client.call("DELETE", target.path());
    if (reply) {
      CO_TRY(print(full_name(*target.kind, target.key.name) + " deleted\n"));
      continue;
    }
    CO_TRY(failures.add(reply.error()));
  }
  co_return failures.outcome();
}

}  // namespace

std::vector<Command> object_commands() {
  const auto options = std::make_shared<ObjectOptions>();
  const Flag ns = flag("-n,--namespace", "Namespace (default)", options->ns);
  const Flag files{"-f,--filename", "A YAML or JSON file, a folder, or - for stdin",
                   [options](std::string_view text) -> Result<> {
                     for (const auto file : split(text, ',')) options->files.emplace_back(file);
                     return {};
                   }};
  const Flag recursive =
      flag("-R,--recursive", "Read the folders inside folders too", options->recursive);
  const Flag kind = offering(Flag::Offer::kKinds,
                             flag("kind", "A name, a short name or plural.group", options->kind));
  const Flag names = flag("names", "Names of objects", options->names);
  const Flag selector =
      flag("-l,--selector", "Label selector, such as a=b,c!=d", options->selector);
  return {{"apply",
           "Create or update objects from manifests",
           {ns, required(files), recursive},
           on_a_loop(apply_all, options)},
          {"get",
           "Show objects",
           {ns, required(kind), names, selector,
            flag("-A,--all-namespaces", "Look in every namespace", options->all_namespaces),
            one_of({"json", "yaml", "wide", "name"},
                   flag("-o,--output", "Output format", options->output)),
            flag("-w,--watch", "Go on showing changes", options->watch)},
           on_a_loop(show, options)},
          {"delete",
           "Delete objects",
           {ns, files, recursive, kind, names, selector},
           on_a_loop(remove_all, options)}};
}

}  // namespace sandbar::cli

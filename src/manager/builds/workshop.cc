#include "manager/builds/workshop.h"

#include "base/envd.h"
#include "base/template_protocol.h"
#include "manager/builds/shell_text.h"
#include "manager/builds/uploads.h"
#include "net/http_client.h"
#include "objects/image_pulls.h"
#include "objects/kruise.h"
#include "objects/patch.h"
#include "objects/sharing.h"

namespace sandbar::manager {
namespace {

constexpr std::string_view kAttemptAnnotation = "sandbar.dev/build-attempt";
constexpr Duration kProgressInterval = 1s;
constexpr size_t kMostProgressEntries = 200;
constexpr size_t kMostUnpackReplyBytes = 8192;

// In the words of E2B's own builder, on which its clients' tests match.
std::string trouble_of(const AgentCommand& command, const CommandRun& run, const Result<>& talked) {
  const JsonView refusal(run.refusal);
  if (refusal["code"].text() == "unauthenticated" && !command.user.empty()) {
    return fmt::format("command failed: unauthenticated: invalid username: '{}'", command.user);
  }
  if (run.exit_code == -1) return "it was killed, perhaps for want of memory";
  if (run.exit_code) return fmt::format("exit status {}", *run.exit_code);
  if (!talked)
    return "the sandbox broke off, perhaps for want of memory: " + talked.error().message;
  return "command failed: " + quote(refusal["message"].text("the agent did not say how it ended"));
}

Task<Result<net::Response>> read_answer(net::Call& call) {
  CO_TRY_ASSIGN(const net::ResponseHead head, co_await call.response());
  CO_TRY_ASSIGN(std::string body, co_await call.read_body(kMostUnpackReplyBytes));
  co_return net::Response{.status = head.status, .body = std::move(body)};
}

// Ends only if the archive cannot be read. An agent that stops listening says why in its answer.
Task<Result<net::Response>> send_archive(net::Call& call, BlobReader& archive,
                                         std::string_view piece) {
  while (!piece.empty()) {
    if (const Result<> sent = co_await call.write(piece); !sent) break;
    CO_TRY_ASSIGN(piece, co_await archive.read());
  }
  std::ignore = co_await call.finish();
  for (;;) co_await std::suspend_always();
}

}  // namespace

Task<Result<>> close_workshops(BuildSite& site, std::string build_id, int64_t last_attempt) {
  for (const Index::Objects open = site.workshops.find(build_id); const auto& [key, one] : open) {
    const auto attempt = parse_number<int64_t>(one->annotation(kAttemptAnnotation));
    if (!one->deleting() && attempt <= last_attempt) CO_TRY(co_await site.sandboxes.remove(one));
  }
  co_return Result<>();
}

Task<Result<>> Workshop::open(Json blueprint, Json context) {
  if (!sandbox_) place_ = co_await site_.places.enter();
  CO_TRY(co_await close_workshops(site_, record_.id, record_.attempts));
  CO_TRY(site_.has_room());
  Executor& executor = site_.context.executor;
  Object source = kinds::sandbox_template().make({record_.team, "build"});  // It is never stored.
  place(source.json(), {"spec"}) = std::move(blueprint);
  kruise::Order order{.source = std::make_shared<const Object>(std::move(source)),
                      .owner = record_.asker.key_id,
                      .quota = record_.asker.quota,
                      .anew = true,
                      .shutdown_time = record_.started + BuildSite::kBuildTime + 1min,
                      .ready_by = executor.now() + kOpeningTime};
  order.labels.emplace(kInternalLabel, "true");
  order.labels.emplace(kWorkshopLabel, record_.id);
  order.annotations.emplace(kAttemptAnnotation, std::to_string(record_.attempts));
  order.annotations.emplace(kruise::kTemplateIdAnnotation, record_.name);
  CO_TRY_ASSIGN(sandbox_, co_await first_of(executor, site_.allocator.claim(std::move(order)),
                                            relay_progress()));
  address_ = pod_address_of(*sandbox_, site_.context.vault);
  token_ = site_.context.vault.access_token(*sandbox_);
  context_ = std::move(context);
  co_return co_await take_context();
}

// It never ends.
Task<Result<ObjectPtr>> Workshop::relay_progress() {
  std::string last;
  for (size_t told = 0;;) {
    co_await sleep_for(site_.context.executor, kProgressInterval);
    for (const auto& [key, one] : site_.workshops.find(record_.id)) {
      const std::string_view message = one->status()["message"].text();
      if (one->deleting() || message.empty() || message == last) continue;
      last = message;
      if (++told <= kMostProgressEntries) log_.add("info", message);
    }
  }
}

Task<Result<std::string>> Workshop::pinned_image() {
  CO_TRY_ASSIGN(const ObjectPtr pod,
                co_await site_.context.caches.store().get(kinds::pod(), sandbox_->key()));
  const JsonView container = pod->spec()["containers"].at(0);
  const JsonView state = find_named(pod->status()["containerStatuses"], container["name"].text());
  const auto [repository, digest] = cut(state["imageID"].text(), '@');
  const std::string_view named = cut(container["image"].text(), '@').first;
  const size_t tag = named.find(':', named.rfind('/') + 1);
  // An image that was imported has a digest that no registry knows, under another name.
  if (digest.empty() || !repository.ends_with(named.substr(0, tag))) co_return std::string();
  co_return fmt::format("{}@{}", named.substr(0, tag), digest);
}

Task<Result<>> Workshop::take_context() {
  const std::string text = to_json(context_);
  if (text.size() > kMostContextBytes) {
    co_return fail(Code::kTooLarge, "a template's variables have at most {} KiB in all",
                   kMostContextBytes >> 10U);
  }
  CO_TRY_ASSIGN(const Json answer, co_await tell_template(site_.context, address_, text, 0s));
  environment_ = JsonView(answer)["environment"].string_map();
  co_return Result<>();
}

Task<Result<>> Workshop::run(AgentCommand command) {
  command.limit = BuildSite::kBuildTime;
  CommandRun run{.listener = std::bind_front(&BuildLog::add_output, &log_)};
  const Result<> talked = co_await run_agent_command(site_.context, address_, token_, command, run);
  log_.end_output();
  if (run.exit_code == 0) co_return Result<>();
  std::string trouble = trouble_of(command, run, talked);
  if (!trim(run.output).empty()) trouble += fmt::format("\n{}", trim(run.output));
  co_return Error{Code::kInternal, std::move(trouble)};
}

Task<Result<>> Workshop::run_script(std::vector<std::string> words) {
  return run({.words = std::move(words), .user = "root", .cwd = "/"});
}

Task<Result<>> Workshop::prepare_image() {
  const Result<> ran = co_await run_script(root_script(BuildScript::kPrepareImage, ""));
  if (!ran) co_return ran.error().within("prepare the image, which needs /bin/sh");
  co_return co_await take_context();
}

Task<Result<>> Workshop::carry_out(const BuildStep& step) {
  using enum BuildStep::Type;
  if (step.type == kCopy) co_return co_await copy(step);
  if (step.type == kEnv) co_return co_await set_variables(step);
  if (step.type == kWorkdir) co_return co_await set_workdir(step);
  if (step.type == kUser) co_return co_await set_user(step);
  AgentCommand command{.words = template_protocol::shell_command(step.args[0]),
                       .user = step.args[1]};
  const Result<> ran = co_await run(std::move(command));
  if (ran) co_return ran;
  co_return ran.error().within(
      fmt::format("failed to run command '{}'", step.describe().substr(4)));
}

Result<std::string> Workshop::expand(std::string_view text) const {
  return expand_variables(text, environment_, kMostContextBytes);
}

Task<Result<>> Workshop::copy(const BuildStep& step) {
  const std::string key = BuildUploads::key_of(record_.team, step.files_hash);
  const auto archive = co_await site_.blobs.open(key, 0);
  if (archive.failed_with(Code::kNotFound)) {
    co_return fail(Code::kNotFound, "the files of {} are not uploaded: run the build again",
                   quote(step.args[0]));
  }
  CO_TRY(archive);
  CO_TRY_ASSIGN(const std::string destination, expand(step.args[1]));
  CO_TRY_ASSIGN(const std::string owner, expand(step.args[2]));
  net::RequestHead request{
      .method = "POST",
      .target = fmt::format("{}?source={}&destination={}&owner={}&mode={}&limit={}",
                            template_protocol::kUnpackPath, net::percent_encode(step.args[0]),
                            net::percent_encode(destination), net::percent_encode(owner),
                            net::percent_encode(step.args[3]),
                            BuildUploads::unpacked_limit((*archive)->size()))};
  request.headers.add("Host", "sandbox");
  request.headers.add(envd::kInitHeader, address_.agent_secret);
  CO_TRY_ASSIGN(const std::string_view first, co_await (*archive)->read());
  if (first.starts_with("\x1f\x8b")) request.headers.add("Content-Encoding", "gzip");

  Executor& executor = site_.context.executor;
  CO_TRY_ASSIGN(const net::StreamPtr agent,
                co_await site_.context.pods.dial(address_, envd::kPort));
  net::Call call(executor, *agent, request, (*archive)->size());
  CO_TRY_ASSIGN(
      const net::Response answer,
      co_await first_of(executor, send_archive(call, **archive, first), read_answer(call)));
  if (answer.status == 200) co_return Result<>();
  const Error refused = agent_refusal(answer);
  // Or the next build would be told that it is present, and fail alike.
  if (refused.code == Code::kInvalid) std::ignore = co_await site_.blobs.remove(key);
  co_return refused.within("copy " + quote(step.args[0]));
}

// As in a Dockerfile, a value sees the variables from before its step.
Task<Result<>> Workshop::set_variables(const BuildStep& step) {
  for (size_t at = 0; at < step.args.size(); at += 2) {
    const Result<std::string> value = expand(step.args[at + 1]);
    if (!value) co_return value.error().within("the value of " + quote(step.args[at]));
    place(context_, {"envVars", step.args[at]}) = *value;
    if (to_json(context_).size() > kMostContextBytes) break;
  }
  co_return co_await take_context();
}

Task<Result<>> Workshop::set_workdir(const BuildStep& step) {
  CO_TRY_ASSIGN(std::string path, expand(step.args[0]));
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, environment_["HOME"]);
  const std::string_view before = JsonView(context_)["workdir"].text();
  path = (Path(before.starts_with('/') ? before : "/") / path).lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  const Json message = JsonObject{{"path", path}};
  CO_TRY_ASSIGN(const net::Response answer,
                co_await call_agent(site_.context, address_, token_,
                                    "filesystem.Filesystem/MakeDir", "", message));
  if (answer.status != 200 && answer.status != 409) co_return agent_refusal(answer);
  place(context_, {"workdir"}) = path;
  co_return co_await take_context();
}

Task<Result<>> Workshop::set_user(const BuildStep& step) {
  CO_TRY_ASSIGN(const std::string user, expand(step.args[0]));
  const std::string name(cut(user, ':').first);
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
  };
  if (name.empty() || name.starts_with('-') || name.starts_with('.') ||
      !std::ranges::all_of(name, fits)) {
    co_return fail(Code::kInvalid, "{} cannot be the name of a user", quote(user));
  }
  if (name != "root" && !parse_number<uint32_t>(name)) {
    const Result<> added = co_await run_script(root_script(BuildScript::kAddUser, name));
    if (!added) co_return added.error().within("add the user " + quote(name));
  }
  place(context_, {"user"}) = user;
  CO_TRY(co_await take_context());
  if (!environment_.empty()) co_return Result<>();
  co_return fail(Code::kInvalid, "{} names a group that does not exist", quote(user));
}

Task<Result<>> Workshop::start(Json start) {
  Json defaults = context_;
  place(defaults, {"start"}) = std::move(start);
  for (const std::string text = to_json(defaults);;) {
    const Time asked = site_.context.executor.now();
    CO_TRY_ASSIGN(const Json json,
                  co_await tell_template(site_.context, address_, text, kProgressInterval));
    const JsonView answer(json);
    log_.add_output("stdout", answer["output"].text());
    if (answer["state"].text() != template_protocol::kStarting) {
      log_.end_output();
      if (answer["state"].text() == template_protocol::kReady) co_return Result<>();
      co_return Error{Code::kInternal, answer["message"].string()};
    }
    // An agent that does not wait is not asked any faster.
    co_await sleep_for(
        site_.context.executor,
        std::max<Duration>(asked + kProgressInterval - site_.context.executor.now(), 0s));
  }
}

}  // namespace sandbar::manager

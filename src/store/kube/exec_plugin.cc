#include "store/kube/exec_plugin.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/async.h"
#include "base/spawn.h"

namespace sandbar::kube {
namespace {

constexpr size_t kMostPluginOutput = size_t{1} << 20U;
constexpr size_t kMostPluginComplaint = 1024;

Result<pid_t> spawn_plugin(const ExecPlugin& plugin, Fd output, Fd errors) {
  std::vector<std::string> arguments = plugin.args;
  arguments.insert(arguments.begin(), plugin.command);
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!plugin.env.contains(cut(*entry, '=').first)) variables.emplace_back(*entry);
  }
  for (const auto& [name, value] : plugin.env) variables.push_back(name + "=" + value);

  Result<pid_t> pid = spawn_program({.command = std::move(arguments),
                                     .fds = {Spawn::kDevNull, output.get(), errors.get()},
                                     .variables = std::move(variables),
                                     .own_session = true},
                                    "start it");
  if (pid || pid.error().os_error != ENOENT || plugin.install_hint.empty()) return pid;
  Error error = pid.error();
  error.message += ": " + plugin.install_hint;
  return error;
}

// Gives the end to read from.
Result<net::StreamPtr> plugin_pipe(net::Loop& loop, Fd& writing) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return os_fail("make a pipe");
  writing = Fd(ends[1]);
  return net::stream_of(loop, Fd(ends[0]));
}

// Reads to the end, or until `text` has passed `limit`.
Task<> gather(net::Stream& stream, std::string& text, size_t limit) {
  std::array<char, 4096> piece{};
  while (text.size() <= limit) {
    const Result<size_t> count = co_await stream.read(piece);
    if (!count || *count == 0) co_return;
    text.append(piece.data(), *count);
  }
}

Task<> keep_beginning(net::Stream& stream, std::string& text) {
  co_await gather(stream, text, kMostPluginComplaint);
  std::string rest;
  do {
    rest.clear();
    co_await gather(stream, rest, kMostPluginComplaint);
  } while (!rest.empty());
}

Task<Result<std::string>> plugin_output(net::Loop& loop, const ExecPlugin& plugin,
                                        std::string& complaint) {
  Fd output_end;
  Fd errors_end;
  CO_TRY_ASSIGN(const net::StreamPtr output, plugin_pipe(loop, output_end));
  CO_TRY_ASSIGN(const net::StreamPtr errors, plugin_pipe(loop, errors_end));
  CO_TRY_ASSIGN(pid_t pid, spawn_plugin(plugin, std::move(output_end), std::move(errors_end)));
  const Subscription reaper([&pid] {
    if (pid == 0) return;
    ::kill(-pid, SIGKILL);
    TEMP_FAILURE_RETRY(::waitpid(pid, nullptr, 0));
  });
  Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (!process) co_return os_fail("watch it");
  CO_TRY_ASSIGN(net::AsyncFd ending, net::AsyncFd::adopt(loop, std::move(process)));

  TaskGroup listener;
  listener.spawn(keep_beginning(*errors, complaint));
  std::string text;
  co_await gather(*output, text, kMostPluginOutput);
  if (text.size() > kMostPluginOutput) co_return fail(Code::kTooLarge, "it printed over 1 MiB");
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) co_await ending.readable();
  pid = 0;
  if (status == 0) co_return text;
  if (listener.size() > 0) co_await sleep_for(loop, 10ms);  // For its last words.
  if (WIFSIGNALED(status))
    co_return fail(Code::kUnavailable, "signal {} ended it", WTERMSIG(status));
  co_return fail(Code::kUnavailable, "it exited with status {}", WEXITSTATUS(status));
}

Result<ExecCredential> parse_credential(std::string_view text, const ExecPlugin& plugin) {
  TRY_ASSIGN(const Json json, parse_json(text));
  const JsonView printed = json;
  if (printed["kind"].text() != "ExecCredential" ||
      printed["apiVersion"].text() != plugin.api_version) {
    return fail(Code::kInvalid, "it printed no ExecCredential of {}", plugin.api_version);
  }
  const JsonView status = printed["status"];
  ExecCredential credential{
      status["token"].string(),
      {status["clientCertificateData"].string(), status["clientKeyData"].string()}};
  if (credential.token.empty() && credential.identity.certificate.empty()) {
    return fail(Code::kInvalid, "it gave neither a token nor a certificate");
  }
  if (status["expirationTimestamp"].present()) {
    TRY_ASSIGN(credential.expires, parse_time(status["expirationTimestamp"].text()));
  }
  return credential;
}

}  // namespace

Task<Result<ExecCredential>> run_plugin(net::Loop& loop, const ExecPlugin& plugin) {
  std::string complaint;
  const Result<std::string> output = co_await with_timeout(loop, plugin.time_limit, "run it",
                                                           plugin_output(loop, plugin, complaint));
  Result<ExecCredential> credential = output ? parse_credential(*output, plugin) : output.error();
  if (credential) co_return credential;
  Error error = credential.error().within("the credential plugin " + quote(plugin.command));
  if (!trim(complaint).empty())
    error.message += ": " + quote(trim(complaint), kMostPluginComplaint);
  co_return error;
}

}  // namespace sandbar::kube

#include "node/oci/runsc_orders.h"

#include <linux/capability.h>
#include <poll.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>

#include "node/kernel/process.h"
#include "node/kernel/tree.h"
#include "node/launcher/container.h"
#include "node/launcher/wire.h"
#include "node/oci/bundle.h"
#include "node/oci/command.h"
#include "node/oci/config.h"
#include "node/oci/shim_protocol.h"

namespace sandbar::node::oci {
namespace {

// One errand's files in the bundle, and its calls of runsc.
class Errand {
 public:
  explicit Errand(const RuntimeSpec& runtime)
      : runtime_(runtime), folder_(fmt::format("{}/errand-{}", bundle::kTop, ::getpid())) {
    (void)make_dirs(folder_);
  }
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  ~Errand() { (void)remove_tree(folder_); }

  [[nodiscard]] Path file(const char* name) const { return folder_ / name; }
  [[nodiscard]] std::string errors() const { return logged_errors(file("log")); }
  [[nodiscard]] std::vector<std::string> command(const std::vector<std::string>& words) const {
    return runtime_command(runtime_, file("log"), words);
  }

  [[nodiscard]] Result<> call(const std::vector<std::string>& words) const {
    TRY_ASSIGN(const Outcome outcome, run_command(command(words)));
    if (outcome.status == 0) return {};
    const std::string logged = errors();
    return fail(Code::kInternal, "runsc {}: {}", words[0],
                logged.empty() ? quote(trim(outcome.output)) : logged);
  }

  [[nodiscard]] Result<std::vector<std::string>> exec_words(const ProcessSpec& process,
                                                            const Account& account) const {
    TRY(write_file(file("process"), to_json(process_config(process, account))));
    return std::vector<std::string>{"exec",          "--process",
                                    file("process"), "--internal-pid-file",
                                    file("pid"),     bundle::kContainer};
  }

 private:
  const RuntimeSpec& runtime_;
  Path folder_;
};

// runsc refuses a command while the sandbox is paused, which would fail a probe.
Result<Fd> take_turn(int operation) {
  return lock_file(Path(bundle::kTop) / "turn", O_RDONLY | O_CREAT, operation, 1h);
}

void answer(int reply, const Result<Outcome>& outcome) {
  const Json body =
      outcome ? JsonObject{{"status", outcome->status}, {"output", outcome->output.substr(0, 512)}}
              : JsonObject{{"error", outcome.error().message.substr(0, 1024)}};
  (void)wire::send(reply, to_json(body));
}

Result<Outcome> exec_in_sandbox(const RunRequest& request, int file, int reply) {
  TRY_ASSIGN(const std::string text, read_all(file, size_t{16} << 20U));
  TRY_ASSIGN(const Json command, parse_json(text));
  ProcessSpec process = request.process;
  process.command = JsonView(command).strings();
  TRY_ASSIGN(const Account account, account_in_bundle(process));
  const Errand errand(request.runtime);
  TRY_ASSIGN(const auto words, errand.exec_words(process, account));
  TRY(take_turn(LOCK_SH));

  TRY_ASSIGN(const Fd nothing, open_file("/dev/null", O_RDONLY));
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return os_fail("create a pipe");
  const Fd output(ends[0]);
  Fd input(ends[1]);
  TRY_ASSIGN(const pid_t pid,
             start_command(errand.command(words), {nothing.get(), input.get(), input.get()}));
  input = {};
  TRY_ASSIGN(Outcome outcome, watch_command(pid, output.get(), reply));
  const auto inner = read_file(errand.file("pid"));
  pollfd asker{.fd = reply, .events = POLLIN};
  if (inner && ::poll(&asker, 1, 0) > 0) {
    TRY(take_turn(LOCK_SH));
    TRY(errand.call({"kill", "--pid", *inner, bundle::kContainer, "KILL"}));
  }
  if (!inner) return Outcome{kCannotExecute, errand.errors()};
  return outcome;
}

Result<Outcome> write_image(const Errand& errand, int folder) {
  if (::fchdir(folder) != 0) return os_fail("enter the checkpoint's folder");
  std::error_code failed;
  std::filesystem::copy_file(bundle::kAgent, kSavedAgent, failed);
  if (failed) return from_errno(failed.value(), "save the agent");
  // Cached pages that are not yet written would count against the sandbox's own memory.
  TRY(errand.call({"checkpoint", "--leave-running", "--compression=none", "--direct",
                   "--image-path=.", bundle::kContainer}));
  return Outcome();
}

// The sandbox goes on by itself if the server dies meanwhile.
Result<> checkpoint_sandbox(const RunRequest& request, int folder, int reply) {
  TRY_ASSIGN(const Fd turn, take_turn(LOCK_EX));
  const Errand errand(request.runtime);
  TRY(errand.call({"pause", bundle::kContainer}));
  answer(reply, write_image(errand, folder));
  std::ignore = ::chdir("/");
  ::close(folder);
  pollfd asker{.fd = reply, .events = POLLIN};
  TEMP_FAILURE_RETRY(::poll(&asker, 1, -1));
  // It fails where the container's limit of processes leaves runsc no thread.
  wait_until(1h, [&] { return errand.call({"resume", bundle::kContainer}).has_value(); });
  return {};
}

}  // namespace

void take_order(const RunRequest& request, int orders) {
  const auto order = wire::receive(orders);
  if (!order || order->bytes.empty() || order->fds.size() != 2) return;
  const int reply = order->fds[0].get();
  const int subject = order->fds[1].get();
  const Result<pid_t> pid = fork_into(0, -1);
  if (!pid) answer(reply, pid.error());
  if (!pid || *pid != 0) return;

  close_all_but({reply, subject});
  if (order->bytes[0] == shim::kExec) {
    answer(reply, exec_in_sandbox(request, subject, reply));
  } else if (order->bytes[0] != shim::kCheckpoint) {
    answer(reply, fail(Code::kUnsupported, "an earlier release started this container"));
  } else if (const Result<> done = checkpoint_sandbox(request, subject, reply); !done) {
    answer(reply, done.error());
  }
  ::_exit(0);
}

Result<> give_identity(const RunRequest& request) {
  const Errand errand(request.runtime);
  const ProcessSpec process{.command = {kAgentInside, "--identity", request.hostname},
                            .env = request.process.env,
                            .workdir = "/",
                            .capabilities = uint64_t{1} << CAP_SYS_ADMIN};
  TRY_ASSIGN(const auto words, errand.exec_words(process, {}));
  return errand.call(words);
}

}  // namespace sandbar::node::oci

// kernel-floor sandboxes SCRATCH LOWER WORKERS SECONDS COMMAND...
// kernel-floor spawn PAUSE_MS COMMAND...
//
// `sandboxes` asks of the kernel the least that any sandbox must: six namespaces, an overlay,
// pivot_root and exec, as uid 1000. The workers begin together, and each runs the command once, and
// again until the seconds are over. `spawn` rests, and then runs it with no sandbox around it.
//
// Each run prints a line: the nanoseconds until its first output, those from the beginning of all
// until it was cleared away, and that output.
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <string>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
using Pipe = std::array<int, 2>;

constexpr uid_t kUser = 1000;
constexpr long kNamespaces =
    CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

long must(long result, const char* attempt) {
  if (result >= 0) return result;
  std::perror(attempt);
  ::_exit(1);
}

Pipe make_pipe() {
  Pipe ends{};
  must(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  return ends;
}

void reap_one() {
  int status = 0;
  must(::wait(&status), "wait");
  if (status != 0) ::_exit(1);
}

struct Run {
  std::array<char, 256> output{};
  Clock::time_point first_output;

  void print(Clock::time_point start, Clock::time_point beginning) const {
    const std::string line = std::to_string((first_output - start).count()) + " " +
                             std::to_string((Clock::now() - beginning).count()) + " " +
                             output.data();
    must(::write(STDOUT_FILENO, line.data(), line.size()), "report");
  }
};

Run follow_child(Pipe pipe) {
  Run run;
  ::close(pipe[1]);
  must(::read(pipe[0], run.output.data(), run.output.size() - 1), "read the output");
  run.first_output = Clock::now();
  reap_one();
  ::close(pipe[0]);
  return run;
}

void enter_and_run(const std::string& overlay_options, char** command, int output) {
  must(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make mounts private");
  must(::mount("overlay", "root", "overlay", 0, overlay_options.c_str()), "mount the overlay");
  must(::chdir("root"), "enter the root");
  must(::syscall(SYS_pivot_root, ".", "."), "pivot_root");
  must(::umount2(".", MNT_DETACH), "drop the old root");
  must(::setgid(kUser), "setgid");
  must(::setuid(kUser), "setuid");
  must(::dup2(output, STDOUT_FILENO), "dup2");
  must(::execv(command[0], command), command[0]);
}

void make_layer() {
  for (const char* folder : {"upper", "work"}) must(::mkdir(folder, 0755), folder);
}

void remove_layer() {
  for (const char* folder : {"upper", "work/work", "work"}) must(::rmdir(folder), folder);
}

void await_close(int pipe) {
  char nothing = 0;
  must(::read(pipe, &nothing, 1), "wait for the others");
}

void prepare_worker(const std::string& folder) {
  ::mkdir(folder.c_str(), 0755);  // An earlier run may have made these.
  must(::chdir(folder.c_str()), "enter the scratch folder");
  ::mkdir("root", 0755);
  make_layer();
}

void work(const std::string& lower, Clock::duration span, char** command,
          Clock::time_point beginning) {
  const std::string options = "lowerdir=" + lower + ",upperdir=upper,workdir=work";
  for (Clock::time_point start = beginning;; start = Clock::now()) {
    const Pipe pipe = make_pipe();
    if (must(::syscall(SYS_clone, kNamespaces | SIGCHLD, nullptr, nullptr, nullptr, 0), "clone") ==
        0) {
      enter_and_run(options, command, pipe[1]);
    }
    const Run run = follow_child(pipe);
    remove_layer();
    run.print(start, beginning);
    if (Clock::now() - beginning >= span) return;
    make_layer();
  }
}

void run_sandboxes(const std::string& scratch, const std::string& lower, int workers,
                   Clock::duration span, char** command) {
  if (workers == 1) {  // Its clock starts at the clone, and not at a wake-up.
    prepare_worker(scratch + "/0");
    work(lower, span, command, Clock::now());
    return;
  }
  auto& beginning = *static_cast<Clock::time_point*>(::mmap(
      nullptr, sizeof(Clock::time_point), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0));
  const Pipe ready = make_pipe();
  const Pipe gate = make_pipe();
  for (int worker = 0; worker < workers; ++worker) {
    if (must(::fork(), "fork") != 0) continue;
    prepare_worker(scratch + "/" + std::to_string(worker));
    ::close(ready[1]);
    ::close(gate[1]);
    await_close(gate[0]);
    work(lower, span, command, beginning);
    ::_exit(0);
  }
  ::close(ready[1]);
  await_close(ready[0]);
  beginning = Clock::now();
  ::close(gate[1]);
  for (int worker = 0; worker < workers; ++worker) reap_one();
}

void spawn(std::chrono::milliseconds pause, char** command) {
  const Pipe pipe = make_pipe();
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, pipe[1], STDOUT_FILENO);
  std::this_thread::sleep_for(pause);
  const Clock::time_point start = Clock::now();
  pid_t child = 0;
  errno = ::posix_spawn(&child, command[0], &actions, nullptr, command, environ);
  must(errno == 0 ? 0 : -1, command[0]);
  follow_child(pipe).print(start, start);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "sandboxes" && argc > 6) {
    run_sandboxes(argv[2], argv[3], std::stoi(argv[4]), std::chrono::seconds(std::stoi(argv[5])),
                  argv + 6);
  } else if (mode == "spawn" && argc > 3) {
    spawn(std::chrono::milliseconds(std::stoi(argv[2])), argv + 3);
  } else {
    std::fputs("usage: see bench/kernel_floor.cc\n", stderr);
    return 2;
  }
  return 0;
}

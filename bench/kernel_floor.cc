// kernel-floor ROOT OVERLAY_OPTIONS COMMAND...
//
// The least that any sandbox must ask of the kernel: six namespaces, an overlay, pivot_root and
// exec, as uid 1000. Prints the nanoseconds until the command's first output, and then that output.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>

namespace {

constexpr uid_t kUser = 1000;
constexpr long kNamespaces =
    CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

long must(long result, const char* attempt) {
  if (result >= 0) return result;
  std::perror(attempt);
  ::_exit(1);
}

void enter_and_run(const char* root, const char* overlay_options, char** command, int output) {
  must(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make mounts private");
  must(::mount("overlay", root, "overlay", 0, overlay_options), "mount the overlay");
  must(::chdir(root), "enter the root");
  must(::syscall(SYS_pivot_root, ".", "."), "pivot_root");
  must(::umount2(".", MNT_DETACH), "drop the old root");
  must(::setgid(kUser), "setgid");
  must(::setuid(kUser), "setuid");
  must(::dup2(output, STDOUT_FILENO), "dup2");
  must(::execv(command[0], command), command[0]);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::fputs("usage: kernel-floor ROOT OVERLAY_OPTIONS COMMAND...\n", stderr);
    return 2;
  }
  std::array<int, 2> pipe{};
  must(::pipe2(pipe.data(), O_CLOEXEC), "pipe");

  const auto start = std::chrono::steady_clock::now();
  if (must(::syscall(SYS_clone, kNamespaces | SIGCHLD, nullptr, nullptr, nullptr, 0), "clone") ==
      0) {
    enter_and_run(argv[1], argv[2], argv + 3, pipe[1]);
  }
  ::close(pipe[1]);
  std::array<char, 256> output{};
  must(::read(pipe[0], output.data(), output.size() - 1), "read the output");
  const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;

  int status = 0;
  must(::wait(&status), "wait");
  std::printf("%lld %s", static_cast<long long>(elapsed.count()), output.data());
  return status == 0 ? 0 : 1;
}

#include "node/kernel/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "base/file.h"
#include "base/text.h"

namespace sandbar::node {
namespace {

// What no namespace confines, or opens much of the kernel to a process without capabilities.
constexpr std::string_view kDeniedCalls =
    "acct add_key bpf delete_module finit_module init_module io_uring_enter io_uring_register "
    "io_uring_setup ioperm iopl kexec_file_load kexec_load keyctl lookup_dcookie modify_ldt "
    "open_by_handle_at perf_event_open quotactl quotactl_fd request_key swapoff swapon sysfs "
    "syslog uselib userfaultfd ustat";

// removexattrat, of Linux 6.13. From 424 up, architectures have the same numbers.
constexpr uint32_t kNewestJudgedCall = 466;

// By hand: in libseccomp it takes a rule for each call that is allowed, which every start would
// pay to load.
std::string refusal_of_newer_calls() {
  const std::array<sock_filter, 3> program{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, kNewestJudgedCall, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
  }};
  return {reinterpret_cast<const char*>(program.data()), sizeof program};
}

scmp_arg_cmp comparison_of(const Denial& denial) {
  if (denial.test == Denial::Test::kHasBits) {
    return {0, SCMP_CMP_MASKED_EQ, denial.value, denial.value};
  }
  return {0, denial.test == Denial::Test::kEquals ? SCMP_CMP_EQ : SCMP_CMP_GT, denial.value};
}

}  // namespace

std::vector<Denial> denials() {
  using enum Denial::Test;
  // A filter cannot read clone3's flags. On ENOSYS the C library falls back to clone.
  std::vector<Denial> all{
      {kDeniedCalls, EPERM}, {"clone unshare", EPERM, kHasBits, CLONE_NEWUSER}, {"clone3", ENOSYS}};
  // Asking for any other family loads its module into the host's kernel, and vsock reaches past
  // every network namespace.
  constexpr std::string_view kSocketCalls = "socket socketpair";
  all.push_back({kSocketCalls, EAFNOSUPPORT, kAbove, AF_PACKET});
  for (uint64_t family = AF_INET + 1; family < AF_NETLINK; ++family) {
    if (family != AF_INET6) all.push_back({kSocketCalls, EAFNOSUPPORT, kEquals, family});
  }
  return all;
}

Result<std::string> compile_seccomp() {
  const std::unique_ptr<void, decltype(&::seccomp_release)> filter(::seccomp_init(SCMP_ACT_ALLOW),
                                                                   &::seccomp_release);
  if (!filter) return fail(Code::kUnsupported, "the kernel needs seccomp filters");
  int failure = ::seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
  for (const Denial& denial : denials()) {
    const scmp_arg_cmp when = comparison_of(denial);
    for (const std::string_view name : split(denial.calls, ' ')) {
      const int call = ::seccomp_syscall_resolve_name(std::string(name).c_str());
      if (failure != 0 || call < 0) continue;  // Not every architecture has every call.
      failure = ::seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(denial.error), call,
                                         denial.test == Denial::Test::kAlways ? 0 : 1, &when);
    }
  }

  const Fd program(::memfd_create("seccomp", MFD_CLOEXEC));
  if (failure == 0) failure = ::seccomp_export_bpf(filter.get(), program.get());
  if (failure != 0) return from_errno(-failure, "compile the seccomp filter");
  ::lseek(program.get(), 0, SEEK_SET);
  TRY_ASSIGN(const std::string rules, read_all(program.get(), BPF_MAXINSNS * sizeof(sock_filter)));
  return refusal_of_newer_calls() + rules;
}

Result<> load_seccomp(std::string program) {
  const sock_fprog filter{static_cast<uint16_t>(program.size() / sizeof(sock_filter)),
                          reinterpret_cast<sock_filter*>(program.data())};
  if (::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0) return {};
  return os_fail("load the seccomp filter");
}

}  // namespace sandbar::node

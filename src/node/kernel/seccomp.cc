#include "node/kernel/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>

#include "base/file.h"
#include "base/text.h"

namespace sandbar::node {

Result<std::string> compile_seccomp() {
  const std::unique_ptr<void, decltype(&::seccomp_release)> filter(::seccomp_init(SCMP_ACT_ALLOW),
                                                                   &::seccomp_release);
  if (!filter) return fail(Code::kUnsupported, "the kernel needs seccomp filters");
  int failure = ::seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
  const auto deny = [&](int call, int error, const scmp_arg_cmp* when = nullptr) {
    if (failure != 0 || call < 0) return;  // Not every architecture has every call.
    failure = ::seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(error), call,
                                       when == nullptr ? 0 : 1, when);
  };

  for (const std::string_view name : split(kDeniedCalls, ' ')) {
    deny(::seccomp_syscall_resolve_name(std::string(name).c_str()), EPERM);
  }
  const scmp_arg_cmp new_users{0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER};
  deny(SCMP_SYS(clone), EPERM, &new_users);
  deny(SCMP_SYS(unshare), EPERM, &new_users);
  // A filter cannot read its flags. On ENOSYS the C library falls back to clone.
  deny(SCMP_SYS(clone3), ENOSYS);
  // vsock reaches past every network namespace. The kernel reads only the low half of the family.
  for (const scmp_datum_t family : {AF_VSOCK, AF_ALG}) {
    const scmp_arg_cmp is_family{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, family};
    deny(SCMP_SYS(socket), EPERM, &is_family);
  }

  const Fd program(::memfd_create("seccomp", MFD_CLOEXEC));
  if (failure == 0) failure = ::seccomp_export_bpf(filter.get(), program.get());
  if (failure != 0) return from_errno(-failure, "compile the seccomp filter");
  ::lseek(program.get(), 0, SEEK_SET);
  return read_all(program.get(), BPF_MAXINSNS * sizeof(sock_filter));
}

Result<> load_seccomp(std::string program) {
  const sock_fprog filter{static_cast<uint16_t>(program.size() / sizeof(sock_filter)),
                          reinterpret_cast<sock_filter*>(program.data())};
  if (::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0) return {};
  return os_fail("load the seccomp filter");
}

}  // namespace sandbar::node

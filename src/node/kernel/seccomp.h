#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace sandbar::node {

// What no namespace confines, or opens much of the kernel to a process without capabilities.
inline constexpr std::string_view kDeniedCalls =
    "acct add_key bpf delete_module finit_module init_module io_uring_enter io_uring_register "
    "io_uring_setup ioperm iopl kexec_file_load kexec_load keyctl lookup_dcookie modify_ldt "
    "open_by_handle_at perf_event_open quotactl quotactl_fd request_key swapoff swapon sysfs "
    "syslog uselib userfaultfd ustat";

// The BPF program that every unprivileged container runs under.
Result<std::string> compile_seccomp();

// Needs CAP_SYS_ADMIN, since it does not set no_new_privs, under which sudo fails.
Result<> load_seccomp(std::string program);

}  // namespace sandbar::node

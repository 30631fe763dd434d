#include "node/spec/capabilities.h"

#include <algorithm>
#include <array>

namespace sandbar::node {
namespace {

// In the kernel's order.
constexpr auto kCapabilityNames = std::to_array<std::string_view>({"CHOWN",
                                                                   "DAC_OVERRIDE",
                                                                   "DAC_READ_SEARCH",
                                                                   "FOWNER",
                                                                   "FSETID",
                                                                   "KILL",
                                                                   "SETGID",
                                                                   "SETUID",
                                                                   "SETPCAP",
                                                                   "LINUX_IMMUTABLE",
                                                                   "NET_BIND_SERVICE",
                                                                   "NET_BROADCAST",
                                                                   "NET_ADMIN",
                                                                   "NET_RAW",
                                                                   "IPC_LOCK",
                                                                   "IPC_OWNER",
                                                                   "SYS_MODULE",
                                                                   "SYS_RAWIO",
                                                                   "SYS_CHROOT",
                                                                   "SYS_PTRACE",
                                                                   "SYS_PACCT",
                                                                   "SYS_ADMIN",
                                                                   "SYS_BOOT",
                                                                   "SYS_NICE",
                                                                   "SYS_RESOURCE",
                                                                   "SYS_TIME",
                                                                   "SYS_TTY_CONFIG",
                                                                   "MKNOD",
                                                                   "LEASE",
                                                                   "AUDIT_WRITE",
                                                                   "AUDIT_CONTROL",
                                                                   "SETFCAP",
                                                                   "MAC_OVERRIDE",
                                                                   "MAC_ADMIN",
                                                                   "SYSLOG",
                                                                   "WAKE_ALARM",
                                                                   "BLOCK_SUSPEND",
                                                                   "AUDIT_READ",
                                                                   "PERFMON",
                                                                   "BPF",
                                                                   "CHECKPOINT_RESTORE"});

// 0 for an unknown name.
constexpr uint64_t capability_bits(std::initializer_list<std::string_view> names) {
  uint64_t bits = 0;
  for (size_t bit = 0; bit < kCapabilityNames.size(); ++bit) {
    if (std::ranges::count(names, kCapabilityNames[bit]) != 0) bits |= uint64_t{1} << bit;
  }
  return bits;
}

constexpr uint64_t kEveryCapability = (uint64_t{1} << kCapabilityNames.size()) - 1;
constexpr uint64_t kDefaultCapabilities =
    capability_bits({"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL",
                     "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"});
// Inside a user namespace these reach nothing but the pod.
constexpr uint64_t kHarmlessCapabilities =
    kDefaultCapabilities |
    capability_bits({"DAC_READ_SEARCH", "IPC_OWNER", "NET_RAW", "SYS_PTRACE"});

struct NamedCapabilities {
  bool all = false;
  uint64_t bits = 0;
};

Result<NamedCapabilities> read_capabilities(JsonView names) {
  NamedCapabilities named;
  for (const JsonView item : names.items()) {
    std::string_view name = item.text();
    if (name.starts_with("CAP_")) name.remove_prefix(4);
    const uint64_t bit = capability_bits({name});
    named.bits |= bit;
    named.all = named.all || equal_ignoring_case(name, "ALL");
    if (bit == 0 && !equal_ignoring_case(name, "ALL")) {
      return fail(Code::kInvalid, "there is no capability {}", quote(item.text()));
    }
  }
  return named;
}

}  // namespace

Result<uint64_t> capabilities_of(JsonView security_context) {
  TRY_ASSIGN(const auto added, read_capabilities(security_context["capabilities"]["add"]));
  TRY_ASSIGN(const auto dropped, read_capabilities(security_context["capabilities"]["drop"]));
  if (security_context["privileged"].flag()) return kEveryCapability;
  uint64_t bits = added.all ? kEveryCapability : kDefaultCapabilities;
  if (dropped.all) bits = 0;
  return (bits | added.bits) & ~dropped.bits;
}

std::vector<std::string> capability_names(uint64_t capabilities) {
  std::vector<std::string> names;
  for (size_t bit = 0; bit < kCapabilityNames.size(); ++bit) {
    if (((capabilities >> bit) & 1U) != 0)
      names.push_back(fmt::format("CAP_{}", kCapabilityNames[bit]));
  }
  return names;
}

bool needs_privilege(uint64_t capabilities) { return (capabilities & ~kHarmlessCapabilities) != 0; }

bool suits_agent(uint64_t capabilities) {
  constexpr uint64_t kNeeded =
      capability_bits({"CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"});
  return (capabilities & kNeeded) == kNeeded;
}

}  // namespace sandbar::node

#pragma once

#include <string>

#include "base/file.h"
#include "base/json.h"
#include "node/launcher/requests.h"

namespace sandbar::node::oci {

// The values of a pod's runtimeClassName.
inline constexpr std::string_view kNative = "native";
inline constexpr std::string_view kRunc = "runc";
inline constexpr std::string_view kGvisor = "gvisor";         // With loopback alone.
inline constexpr std::string_view kGvisorNet = "gvisor-net";  // On the pod's network.

inline bool is_gvisor(std::string_view name) { return name == kGvisor || name == kGvisorNet; }

// What a machine has to run containers with.
struct Programs {
  Path runc;  // Each is empty if it is not installed.
  Path runsc;
  std::string runsc_flags;  // The output of `runsc flags`.
};

// These look in the folder, then on PATH. They block.
Path find_program(const Path& own_folder, std::string_view name);
Programs find_programs(const Path& folder);

class Runtimes {
 public:
  // The native launcher alone.
  Runtimes() = default;
  // `fallback` runs the pods that name none, and may be empty, as may gVisor's `platform`.
  // Fails if that one cannot be had.
  static Result<Runtimes> of(Programs programs, std::string_view fallback,
                             std::string_view platform = {});

  [[nodiscard]] std::string_view name_for(JsonView pod_spec) const;
  // Refuses, by name, a runtime that cannot be had, and what the pod's cannot honour.
  [[nodiscard]] Result<RuntimeSpec> choose(JsonView pod_spec) const;
  // For the log: what is installed, and what it cannot do.
  [[nodiscard]] std::string summary() const;

 private:
  [[nodiscard]] Result<RuntimeSpec> find(std::string_view name) const;
  [[nodiscard]] bool runsc_has(std::string_view flag) const;

  Programs programs_;
  std::string fallback_{kNative};
  std::string platform_;
};

}  // namespace sandbar::node::oci

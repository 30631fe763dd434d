#pragma once

#include <cstdint>
#include <string_view>

namespace sandbar {

// How much of a sandbox is kept, and where. See docs/state.md.
enum class StateLevel : uint8_t {
  kFreeze,      // Memory, processes and files, in place.
  kFilesystem,  // Files alone, in a checkpoint.
  kMemory,      // Memory, processes and files, in a checkpoint.
};

namespace state {

// On a Pod: the id of the checkpoint that it starts from.
inline constexpr std::string_view kRestoreAnnotation = "sandbar.dev/restore-from";
// With the value "filesystem", the pod takes only the files of a checkpoint that has memory too.
inline constexpr std::string_view kRestoreLevelAnnotation = "sandbar.dev/restore-level";
// A condition of a Pod of the embedded node: a reboot has ended its processes, but not its files.
inline constexpr std::string_view kMemoryLostCondition = "sandbar.dev/MemoryLost";

}  // namespace state
}  // namespace sandbar

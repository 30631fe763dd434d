#pragma once

#include <cstdint>

#include "base/file.h"

// Each pod on the machine, of whatever data folder, has a number that gives it its range of ids and
// its IP. A number is taken by a link in /run to the folder of the pod.
namespace sandbar::node {

// 0x40000000 up to 0x6fff0000: above what /etc/subuid hands out, and below 2^31. Without root, 0.
inline constexpr unsigned kPodNumbers = 12287;
uint32_t id_base_of(unsigned number);

// Tries each number from `first` on.
Result<unsigned> take_pod_number(const Path& folder, unsigned first);
// For a pod that has its number already, after a reboot.
void keep_pod_number(const Path& folder, unsigned number);
void free_pod_number(const Path& folder, unsigned number);
// Those of pods below `parent` whose folders have gone.
void free_unused_pod_numbers(const Path& parent);

}  // namespace sandbar::node

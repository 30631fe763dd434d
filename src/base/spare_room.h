#pragma once

#include <cstdint>

#include "base/file.h"

namespace sandbar {

// A file that only holds room on its disk, for work that must go on when others have filled it.
// All of this blocks.
class SpareRoom {
 public:
  SpareRoom(Path file, uint64_t bytes) : file_(std::move(file)), bytes_(bytes) {}

  // Takes what it lacks, unless that would be half of what is free.
  void take() const;
  // False if it holds nothing.
  [[nodiscard]] bool give_up(uint64_t bytes) const;

 private:
  [[nodiscard]] uint64_t held() const;

  Path file_;
  uint64_t bytes_;
};

}  // namespace sandbar

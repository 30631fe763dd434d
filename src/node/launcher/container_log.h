#pragma once

#include <cstddef>
#include <cstdint>

#include "base/file.h"

namespace sandbar::node {

// Copies a container's output from a pipe to a file. A full file becomes "<path>.1", in the place
// of the one before. What a full disk refuses is dropped.
class ContainerLog {
 public:
  static constexpr size_t kFileBytes = size_t{4} << 20U;

  ContainerLog(Fd pipe, Path path) : pipe_(std::move(pipe)), path_(std::move(path)) {}

  [[nodiscard]] int pipe() const { return pipe_.get(); }

  enum class Flow : std::uint8_t { kIdle, kCopied, kFilled, kEnded };
  // Copies what one read gives. The pipe must not block.
  Flow copy();

 private:
  Fd pipe_;
  Path path_;
};

}  // namespace sandbar::node

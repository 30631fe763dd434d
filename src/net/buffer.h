#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace sandbar::net {

// Bytes that have been read and not yet used. It holds memory only from space() to release(), so
// that an idle connection costs next to nothing.
class Buffer {
 public:
  static constexpr size_t kCapacity = size_t{64} << 10U;

  [[nodiscard]] std::string_view bytes() const { return {memory_.get() + begin_, end_ - begin_}; }
  [[nodiscard]] bool empty() const { return begin_ == end_; }
  [[nodiscard]] bool full() const { return end_ - begin_ == kCapacity; }
  // What is consumed stays readable until the next space() or release().
  void consume(size_t count) { begin_ += count; }

  // Room to read into; then commit() what was read.
  std::span<char> space();
  void commit(size_t count) { end_ += count; }
  // Frees the memory, unless it holds bytes.
  void release();

 private:
  std::unique_ptr<char[]> memory_;  // Not zeroed, so pages that no read reaches cost nothing.
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace sandbar::net

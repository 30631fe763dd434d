#include "net/buffer.h"

#include <cstring>

namespace sandbar::net {

std::span<char> Buffer::space() {
  if (!memory_) memory_ = std::make_unique_for_overwrite<char[]>(kCapacity);
  if (begin_ > 0) {
    std::memmove(memory_.get(), memory_.get() + begin_, end_ - begin_);
    end_ -= begin_;
    begin_ = 0;
  }
  return {memory_.get() + end_, kCapacity - end_};
}

void Buffer::release() {
  if (empty()) *this = Buffer();
}

}  // namespace sandbar::net

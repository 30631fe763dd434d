#include "net/buffered_stream.h"

namespace sandbar::net {

Task<Result<size_t>> BufferedStream::read(std::span<char> buffer) {
  if (ahead_.empty()) co_return co_await inner_.read(buffer);
  const size_t count = ahead_.bytes().copy(buffer.data(), buffer.size());
  ahead_.consume(count);
  ahead_.release();
  co_return count;
}

Task<Result<size_t>> BufferedStream::fill(Buffer& buffer) {
  return ahead_.empty() ? inner_.fill(buffer) : Stream::fill(buffer);
}

}  // namespace sandbar::net

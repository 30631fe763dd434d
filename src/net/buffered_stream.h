#pragma once

#include "net/stream.h"

namespace sandbar::net {

// A stream with what has been read ahead of its reader, who gets those bytes first.
class BufferedStream final : public Stream {
 public:
  explicit BufferedStream(Stream& inner) : inner_(inner) {}

  [[nodiscard]] Buffer& ahead() { return ahead_; }
  [[nodiscard]] const Buffer& ahead() const { return ahead_; }
  Task<Result<size_t>> read_ahead() { return inner_.fill(ahead_); }

  Task<Result<size_t>> read(std::span<char> buffer) override;
  Task<Result<size_t>> fill(Buffer& buffer) override;
  Task<Result<>> write(std::string_view bytes) override { return inner_.write(bytes); }
  Task<Result<>> write_pieces(std::span<const std::string_view> pieces) override {
    return inner_.write_pieces(pieces);
  }
  void close_write() override { inner_.close_write(); }
  AsyncFd* bare_socket() override { return ahead_.empty() ? inner_.bare_socket() : nullptr; }

 private:
  Stream& inner_;
  Buffer ahead_;
};

}  // namespace sandbar::net

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "base/task.h"
#include "net/buffer.h"
#include "net/loop.h"

namespace sandbar::net {

// Bytes in both directions. One read and one write may be pending at a time. Destruction closes it.
class Stream {
 public:
  virtual ~Stream() = default;

  // At least one byte, or 0 at the end. A cancelled read has consumed nothing.
  virtual Task<Result<size_t>> read(std::span<char> buffer) = 0;
  // Ends when all is written: a slow reader holds the writer up.
  virtual Task<Result<>> write(std::string_view bytes) = 0;
  // Tells the other side that no more will be written.
  virtual void close_write() = 0;

  // Like read(), but appends to `buffer`, which must not be full. Where the stream can, an empty
  // buffer gives its memory back during the wait.
  virtual Task<Result<size_t>> fill(Buffer& buffer);
  // Ends once a byte or the end has come, and may consume it. It is for a stream that should be
  // silent.
  virtual Task<> stirred();
  // The socket that carries these very bytes, with none of them held here. Null if there is none.
  virtual AsyncFd* bare_socket() { return nullptr; }
  // Like write() of each in turn, but in one system call where the stream can.
  virtual Task<Result<>> write_pieces(std::span<const std::string_view> pieces);
};

using StreamPtr = std::unique_ptr<Stream>;
// Puts a layer, such as TLS, over a stream that outlives it.
using StreamWrapper = std::function<Task<Result<StreamPtr>>(Stream&)>;

// A stream over a connected socket, a pipe or a terminal.
Result<StreamPtr> stream_of(Loop& loop, Fd fd);

struct Address {
  std::string host;  // An IP address or "localhost". Only connect(loop, address) takes other names.
  uint16_t port = 0;

  // "host:port" or "[v6]:port".
  static Result<Address> parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;
};

// All fail with kRefused where nothing listens. The first links the C library's resolver, which a
// static program must avoid. The last takes a socket made elsewhere, such as in another network
// namespace, of the family of `address`.
Task<Result<StreamPtr>> connect(Loop& loop, Address address);
Task<Result<StreamPtr>> connect_to_ip(Loop& loop, Address address);
Task<Result<StreamPtr>> connect(Loop& loop, Fd socket, Address address);

// A listening TCP socket. Port 0 takes a free one; see local_address().
Result<Fd> listen(const Address& address);
Result<Address> local_address(int socket);

// Copies both ways, passing on half-closes, until both have ended or one fails. Once one way has
// ended, five silent minutes end the other.
Task<> relay(Executor& executor, Stream& one, Stream& other);

}  // namespace sandbar::net

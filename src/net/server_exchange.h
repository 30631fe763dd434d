#pragma once

#include "net/client_wait.h"
#include "net/fd_stream.h"
#include "net/http_server.h"
#include "net/message_reader.h"
#include "net/message_writer.h"

namespace sandbar::net {

// The server's side of one request on a connection, from its first byte to the end of its answer.
class ServerExchange final : public Exchange {
 public:
  enum class Next : std::uint8_t { kAnotherRequest, kClose, kReset };

  // `stream` is `socket`, wrapped and with what has been read ahead. An answer that begins while
  // `draining` is set is the connection's last.
  ServerExchange(Executor& executor, FdStream& socket, BufferedStream& stream,
                 WaitingRoom::Guest& guest, const ServerLimits& limits, const bool& draining);

  // Reads the request, has it answered, and tells what is to become of the connection.
  Task<Next> run(const Handler& handler);

  [[nodiscard]] const RequestHead& request() const override { return request_; }
  [[nodiscard]] bool from_loopback() const override { return socket_.peer_is_loopback(); }
  Task<Result<std::string_view>> read() override;
  Task<Result<std::string>> read_body(size_t limit) override;
  Task<Result<>> respond(Response response) override;
  Task<Result<>> start(int status, Headers headers, std::optional<uint64_t> length) override;
  Task<Result<>> write(std::string_view piece) override;
  Task<Result<>> finish() override;
  Task<Result<bool>> write_from(AsyncFd& socket, uint64_t bytes) override;
  Task<Result<Stream*>> upgrade(int status, Headers headers) override;
  Task<> disconnected() override { return socket_.hung_up(); }

 private:
  Task<Result<>> read_request();
  Task<Result<>> invite_body();
  Task<Result<>> read_whole(ClientWait& wait, std::string& body, size_t limit);
  // Waits for the client to take what `writing` sends, for which `bytes` are kept in memory.
  Task<Result<>> deliver(Task<Result<>> writing, size_t bytes, std::optional<Duration> limit);
  Result<> begin_response(int status, Headers headers, std::optional<uint64_t> length);
  Task<Next> conclude();

  FdStream& socket_;
  BufferedStream& stream_;
  WaitingRoom::Guest& guest_;
  const ServerLimits& limits_;
  const bool& draining_;
  MessageReader reader_;
  MessageWriter writer_;
  RequestHead request_;
  bool http_1_0_ = false;
  bool keep_alive_ = false;
  bool awaits_invitation_ = false;  // The client sends its body only after a 100.
  bool ends_by_close_ = false;
  bool unread_ = false;  // The client was given up for not reading.
};

}  // namespace sandbar::net

#pragma once

#include "net/http_server.h"

namespace sandbar::gateway {

// Passes every call on to another exchange. It is for a subclass to change a few.
class WrappedExchange : public net::Exchange {
 public:
  explicit WrappedExchange(net::Exchange& inner) : inner_(inner) {}

  [[nodiscard]] const net::RequestHead& request() const override { return inner_.request(); }
  [[nodiscard]] bool from_loopback() const override { return inner_.from_loopback(); }
  Task<Result<std::string_view>> read() override { return inner_.read(); }
  Task<Result<std::string>> read_body(size_t limit) override { return inner_.read_body(limit); }
  Task<Result<>> respond(net::Response response) override {
    return inner_.respond(std::move(response));
  }
  Task<Result<>> start(int status, net::Headers headers, std::optional<uint64_t> length) override {
    return inner_.start(status, std::move(headers), length);
  }
  Task<Result<>> write(std::string_view piece) override { return inner_.write(piece); }
  Task<Result<>> finish() override { return inner_.finish(); }
  Task<Result<bool>> write_from(net::AsyncFd& socket, uint64_t bytes) override {
    return inner_.write_from(socket, bytes);
  }
  Task<Result<net::Stream*>> upgrade(int status, net::Headers headers) override {
    return inner_.upgrade(status, std::move(headers));
  }
  Task<> disconnected() override { return inner_.disconnected(); }

 private:
  net::Exchange& inner_;
};

}  // namespace sandbar::gateway

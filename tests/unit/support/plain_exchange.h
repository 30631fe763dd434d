#pragma once

#include <stdexcept>

#include "net/http_server.h"

namespace sandbar {

// A whole request in, a whole response out, for a client that never leaves.
class PlainExchange final : public net::Exchange {
 public:
  explicit PlainExchange(net::RequestHead head, std::string body = "")
      : head_(std::move(head)), body_(std::move(body)) {}

  [[nodiscard]] const net::RequestHead& request() const override { return head_; }
  Task<Result<std::string>> read_body(size_t /*limit*/) override { co_return body_; }
  Task<Result<>> respond(net::Response whole) override {
    response = std::move(whole);
    co_return Result<>();
  }
  Task<Result<std::string_view>> read() override { throw std::logic_error("streamed"); }
  Task<Result<>> start(int status, net::Headers headers, std::optional<uint64_t>) override {
    response = {status, std::move(headers)};
    co_return Result<>();
  }
  Task<Result<>> write(std::string_view piece) override {
    response.body += piece;
    co_return Result<>();
  }
  Task<Result<>> finish() override { co_return Result<>(); }
  Task<Result<net::Stream*>> upgrade(int, net::Headers) override {
    throw std::logic_error("upgraded");
  }
  Task<> disconnected() override { co_await std::suspend_always(); }

  net::Response response{.status = 0};

 private:
  net::RequestHead head_;
  std::string body_;
};

}  // namespace sandbar

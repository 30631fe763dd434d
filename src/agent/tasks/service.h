#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/tasks/board.h"
#include "net/http_server.h"

namespace sandbar::tasks {

// The executor's HTTP API.
class Service {
 public:
  struct Options {
    net::Address listen;
    // Tasks are kept in the first of these that can be written to.
    std::vector<Path> folders;
    std::string key_digest;
    bool trusts_loopback = true;
  };

  // It touches no folder until the first request, or open().
  static Result<std::unique_ptr<Service>> start(net::Loop& loop, Options options,
                                                std::unique_ptr<Runtime> runtime);
  Service(net::Loop& loop, Options options, std::unique_ptr<Runtime> runtime);

  Result<> open();

 private:
  Task<> handle(net::Exchange& exchange);
  [[nodiscard]] Result<> admit(const net::Exchange& exchange) const;
  // Nothing if it has answered already.
  Task<Result<std::optional<net::Response>>> route(net::Exchange& exchange);
  Task<Result<net::Response>> list(net::Exchange& exchange);
  Result<net::Response> create(JsonView task);
  Result<net::Response> set(JsonView tasks);
  Task<Result<>> send_output(net::Exchange& exchange, Path folder);

  net::Loop& loop_;
  Options options_;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<Board> board_;
  std::unique_ptr<net::HttpServer> server_;
};

}  // namespace sandbar::tasks

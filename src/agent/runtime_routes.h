#pragma once

#include <memory>
#include <string>

#include "agent/collected_commands.h"
#include "agent/settings.h"
#include "net/http_server.h"

namespace sandbar::agent {

// What agent-sandbox's clients expect of a runtime: /execute, /upload, /download, /list and
// /exists. base/runtime_protocol.h says when they are on, and for whom.
class RuntimeRoutes {
 public:
  RuntimeRoutes(net::Loop& loop, Reaper& reaper, const Settings& settings);

  // Opens their own port, if they have one.
  Result<> start();
  // For requests on the agent's port. serve() answers, or fails and leaves that to its caller.
  [[nodiscard]] bool claims(const net::RequestHead& request) const;
  Task<Result<>> serve(net::Exchange& exchange);

 private:
  Task<> serve_open(net::Exchange& exchange);
  Task<Result<>> route(net::Exchange& exchange, std::string_view path);
  Task<Result<>> execute(net::Exchange& exchange, const Caller& caller);
  // The container's own user. Its workdir is the folder that paths are within.
  [[nodiscard]] Result<Caller> container_caller() const;
  [[nodiscard]] std::string_view variable(std::string_view name) const;

  net::Loop& loop_;
  const Settings& settings_;
  CollectedCommands commands_;
  std::unique_ptr<net::HttpServer> server_;
};

}  // namespace sandbar::agent

#pragma once

#include <vector>

#include "agent/filesystem_service.h"
#include "agent/process_service.h"
#include "agent/runtime_routes.h"
#include "agent/sampler.h"
#include "agent/state/routes.h"
#include "agent/template_start.h"

namespace sandbar::agent {

// Admits and routes every request.
class Api {
 public:
  Api(net::Loop& loop, Reaper& reaper, Settings& settings);

  // Opens any port beside the agent's own.
  Result<> start() { return runtime_.start(); }
  StateRoutes& state() { return state_; }
  Task<> handle(net::Exchange& exchange);

 private:
  // Each answers the request, or fails and leaves that to handle().
  Task<Result<>> route(net::Exchange& exchange);
  Task<Result<>> route_host(net::Exchange& exchange);
  Task<Result<>> route_files(net::Exchange& exchange);
  Task<Result<>> route_history(net::Exchange& exchange);

  void trim_memory_soon();

  net::Loop& loop_;
  Settings& settings_;
  StateRoutes state_;
  Journal journal_;
  Sampler sampler_;
  const bool serves_volume_;
  ProcessService processes_;
  FilesystemService filesystem_;
  RuntimeRoutes runtime_;
  TemplateStart template_;
  std::vector<Method> methods_;
  std::optional<Subscription> trim_;
};

}  // namespace sandbar::agent

#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "cli/command.h"
#include "controllers/context.h"
#include "gateway/breaker.h"
#include "manager/options.h"
#include "net/http_server.h"

namespace sandbar {
class BlobStore;
}  // namespace sandbar
namespace sandbar::kruise {
class Allocator;
}  // namespace sandbar::kruise
namespace sandbar::manager {
class Router;
}  // namespace sandbar::manager

namespace sandbar::cli {

struct FrontOptions {
  bool serves_api = true;        // Sandbox traffic is always carried.
  bool serves_objects = true;    // The routes behind `sandbar apply`, `get` and `delete`.
  bool serves_dashboard = true;  // If it serves the API.
  std::set<std::string, std::less<>> dialects{"kruise", "opensandbox", "agentsandbox"};
  // Whether other processes write to the store, so that a cache may be behind it.
  bool replicated = false;
  manager::Options api;
  gateway::Limits limits;
  // Takes the lines of the audit log. Without it none is kept.
  std::function<Result<>(std::string_view line)> audit;

  // That of controllers in this process, if they outlive the front. Otherwise it makes its own,
  // with the next two as its limits.
  kruise::Allocator* allocator = nullptr;
  size_t claims_at_once = 500;
  size_t creates_per_second = 49;
  BlobStore* blobs = nullptr;  // For builds. It must outlive the front.
  // Says why no sandbox can be made now, if none can.
  std::function<Result<>()> has_room = [] { return Result<>(); };
};

// Flags that write to `options`, which must outlive them. The admin key is not among them.
std::vector<Flag> api_flags(FrontOptions& options);
std::vector<Flag> gateway_flags(FrontOptions& options);

// `sandbar manager` and `sandbar gateway`.
std::vector<Command> front_commands();

// All that clients reach: the API and the gateway, behind one handler. Its constructor asks for
// every cache that it needs. It must outlive the server that calls it.
class Front {
 public:
  Front(const Context& context, const FrontOptions& options);
  ~Front();

  // For more routes.
  manager::Router& router();
  [[nodiscard]] bool serves_dashboard() const;
  // Call it once the caches have filled. Until then every request gets 503.
  void start();
  Task<> serve(net::Exchange& exchange) { return serve_on(false, exchange); }
  // The same, for a port that may speak TLS.
  Task<> serve_on(bool secure, net::Exchange& exchange);
  // For a port that is agent-sandbox's router and nothing else.
  Task<> serve_router(net::Exchange& exchange);
  // With room for as many clients as the circuit breakers let in.
  [[nodiscard]] net::ServerLimits server_limits() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace sandbar::cli

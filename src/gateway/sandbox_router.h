#pragma once

#include <string>

#include "gateway/carrier.h"
#include "gateway/protocol.h"
#include "gateway/sandbox_waker.h"

namespace sandbar::gateway {

// Who may use the router on one port.
struct RouterAccess {
  std::string token;  // If there is one, every request needs it, as a bearer token.
  // If there is none. kToThisMachine leaves out what a proxy or a browser here passes on.
  enum class Open : uint8_t { kToNobody, kToThisMachine, kToAll } open = Open::kToNobody;
};

// The protocol of agent-sandbox's router: X-Sandbox-ID and its fellows.
class SandboxRouter final : public Protocol {
 public:
  SandboxRouter(const Context& context, SandboxWaker& waker, Carrier& carrier, RouterAccess access)
      : context_(context), waker_(waker), carrier_(carrier), access_(std::move(access)) {}

  [[nodiscard]] bool claims(const net::RequestHead& request) const override {
    return RouterRequest::is_in(request.headers);
  }
  // It takes any request, and answers /healthz itself.
  Task<> serve(net::Exchange& exchange) override;

 private:
  [[nodiscard]] Result<> admit(const net::Exchange& exchange) const;
  Task<Result<>> route(net::Exchange& exchange, RouterRequest request);
  Task<Result<>> deliver(net::Exchange& exchange, const SandboxWaker::Visit& visit, uint16_t port);

  Context context_;
  SandboxWaker& waker_;
  Carrier& carrier_;
  RouterAccess access_;
};

}  // namespace sandbar::gateway

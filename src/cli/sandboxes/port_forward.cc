#include <sys/socket.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/process.h"
#include "cli/sandboxes/remote.h"
#include "manager/tunnel_api.h"

namespace sandbar::cli {
namespace {

constexpr Duration kTimeOnceWoken = 5min;

struct ForwardOptions {
  std::string id;
  std::vector<std::string> ports;
  std::string address = "127.0.0.1";
};

struct PortPair {
  uint16_t local;  // 0 for a free one.
  uint16_t remote;
};

Result<PortPair> read_port_pair(std::string_view text) {
  auto [local, remote] = cut(text, ':');
  if (local == text) remote = local;
  const auto here = parse_number<uint16_t>(local.empty() ? "0" : local);
  const auto there = parse_number<uint16_t>(remote);
  if (here && there && *there != 0) return PortPair{*here, *there};
  return fail(Code::kInvalid, "{} is none of PORT, LOCAL:PORT and :PORT", quote(text));
}

Task<Result<ApiClient::Reading>> open_tunnel(RemoteSandbox& sandbox, uint16_t port) {
  net::RequestHead request = request_of(
      "GET",
      fmt::format("/sandbar/v1/sandboxes/{}/ports/{}", net::percent_encode(sandbox.id()), port));
  request.headers.set("Connection", "Upgrade");
  request.headers.set("Upgrade", manager::TunnelApi::kProtocol);
  auto tunnel = co_await sandbox.api().open(request, "", 101);
  if (!tunnel.failed_with(Code::kConflict) || !sandbox.view()["lifecycle"]["autoResume"].flag()) {
    co_return std::move(tunnel);
  }
  CO_TRY(co_await sandbox.connect(kTimeOnceWoken));
  co_return co_await sandbox.api().open(request, "", 101);
}

Task<> carry_to_sandbox(RemoteSandbox& sandbox, net::StreamPtr client, uint16_t port) {
  const auto tunnel = co_await open_tunnel(sandbox, port);
  if (tunnel) {
    co_await net::relay(sandbox.loop(), *client, tunnel->call->upgraded());
  } else {
    std::ignore = write_all(STDERR_FILENO, fmt::format("sandbar: {}\n", tunnel.error().message));
  }
}

Task<> accept_for(RemoteSandbox& sandbox, net::AsyncFd listener, uint16_t port) {
  for (TaskGroup connections;;) {
    Fd socket(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket && errno == EAGAIN) {
      co_await listener.readable();
    } else if (!socket) {
      co_await sleep_for(sandbox.loop(), 100ms);  // Descriptors have run out.
    } else if (auto client = net::stream_of(sandbox.loop(), std::move(socket))) {
      connections.spawn(carry_to_sandbox(sandbox, std::move(*client), port));
    }
  }
}

Task<Result<>> forward_ports(net::Loop& loop, const ForwardOptions& options) {
  CO_TRY_ASSIGN(Fd caught, catch_stop_signals());
  CO_TRY_ASSIGN(net::AsyncFd signals, net::AsyncFd::adopt(loop, std::move(caught)));
  CO_TRY_ASSIGN(const ApiClient api, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(
      RemoteSandbox sandbox,
      co_await unless_interrupted(loop, signals, RemoteSandbox::find_running(api, options.id)));
  TaskGroup listeners;
  std::string report;
  for (const std::string& text : options.ports) {
    CO_TRY_ASSIGN(const PortPair ports, read_port_pair(text));
    Result<Fd> socket = net::listen({options.address, ports.local});
    if (!socket) {
      co_return fail(socket.error().code, "{}. With :{} a free port is taken",
                     socket.error().message, ports.remote);
    }
    CO_TRY_ASSIGN(const net::Address address, net::local_address(socket->get()));
    CO_TRY_ASSIGN(net::AsyncFd listener, net::AsyncFd::adopt(loop, std::move(*socket)));
    listeners.spawn(accept_for(sandbox, std::move(listener), ports.remote));
    report += fmt::format("Forwarding from {} -> {}\n", address.to_string(), ports.remote);
  }
  CO_TRY(print(report));
  co_await next_signal(signals);
  co_return Result<>();
}

}  // namespace

Command port_forward_command() {
  const auto options = std::make_shared<ForwardOptions>();
  return {"port-forward",
          "Carry TCP connections from local ports to a sandbox's",
          {sandbox_flag(options->id),
           required(flag("ports", "PORT, LOCAL:PORT, or :PORT for a free one", options->ports)),
           flag("--address", "Where to listen", options->address)},
          on_a_loop(forward_ports, options)};
}

}  // namespace sandbar::cli

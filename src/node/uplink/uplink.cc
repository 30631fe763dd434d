// The uplink: the one way out of the router's namespace. It has no rights. It reads what pods send
// from descriptors that were made in that namespace, and connects from the host's, as any program
// there may. It outlives its server while it has pods, so that a restart breaks no connection.
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <set>

#include "base/async.h"
#include "base/log.h"
#include "node/kernel/rootless.h"
#include "node/launcher/requests.h"
#include "node/node.h"
#include "node/uplink/flows.h"
#include "node/uplink/name_service.h"
#include "node/uplink/orders.h"
#include "node/uplink/sockets.h"

namespace sandbar::node::uplink {
namespace {

constexpr size_t kSpareDescriptors = 64;
constexpr size_t kMostFlowsInAll = 65536;
constexpr int kPacketsInATurn = 64;

plan::AddressSet address_set_of(JsonView blocks) {
  plan::AddressSet set;
  for (const JsonView block : blocks.items()) set.add(plan::parse_range(block.text()).value());
  return set;
}

// A relayed connection has the address that the pod asked for as its own.
Ends ends_of(const Fd& connection) {
  SocketAddress pod{};
  SocketAddress remote{};
  socklen_t size = sizeof pod;
  ::getpeername(connection.get(), &pod.any, &size);
  ::getsockname(connection.get(), &remote.any, &size);
  return {Protocol::kTcp, pod.ipv4(), pod.port(), remote.ipv4(), remote.port()};
}

class Uplink {
 public:
  Uplink(net::Loop& loop, size_t most_flows)
      : loop_(loop),
        commons_{.loop = loop, .tunnel = inherit(kTunnelFd), .most_flows = most_flows} {
    tasks_.spawn(serve_servers(inherit(kOrdersFd)));
    tasks_.spawn(read_tunnel());
    tasks_.spawn(accept_relayed(inherit(kTcpFd)));
    tasks_.spawn(read_queries(inherit(kDnsUdpFd)));
    tasks_.spawn(accept_queries(inherit(kDnsTcpFd)));
  }

 private:
  net::AsyncFd inherit(int fd) { return net::AsyncFd::adopt(loop_, Fd(fd)).value(); }

  // Null for an address that no server has admitted, which so gets nowhere.
  Guest* guest_at(Ipv4 address) {
    const auto guest = guests_.find(address);
    return guest == guests_.end() ? nullptr : &guest->second;
  }

  Task<> serve_servers(net::AsyncFd listener) {
    // Also if an order cannot be carried out: the old rules must not go on in its place.
    const Subscription leave([] { ::_exit(0); });
    do {
      auto server = net::AsyncFd::adopt(loop_, co_await accept_next(loop_, listener));
      unconfirmed_.clear();
      for (const auto& [address, guest] : guests_) unconfirmed_.insert(address);
      if (server) std::ignore = co_await take_orders(*server);
    } while (!guests_.empty());
  }

  Task<Result<>> take_orders(net::AsyncFd& server) {
    for (std::string unread;;) {
      CO_TRY(co_await receive_more(server, unread, size_t{16} << 10U));
      std::string receipts;
      for (size_t end = 0; (end = unread.find('\n')) != std::string::npos; receipts += '.') {
        obey(parse_json(unread.substr(0, end)).value());
        unread.erase(0, end + 1);
      }
      CO_TRY(co_await send_all(server, receipts));
    }
  }

  void obey(JsonView order) {
    if (const JsonView site = order["site"]; site.present()) {
      commons_.site = {address_set_of(site["opened"]), address_set_of(site["closed"])};
      commons_.name_servers = site["nameServers"].strings();
      for (auto& [address, guest] : guests_) guest.review();
    } else if (const auto admitted = plan::parse_ipv4(order["admit"].text())) {
      admit(*admitted, order["pod"].string(), order["rules"]);
    } else if (const auto released = plan::parse_ipv4(order["release"].text())) {
      const Guest* guest = guest_at(*released);
      if (guest != nullptr && guest->pod_uid == order["pod"].text()) guests_.erase(*released);
    } else if (order["sweep"].flag()) {
      for (const Ipv4 address : std::exchange(unconfirmed_, {})) guests_.erase(address);
    }
  }

  void admit(Ipv4 address, const std::string& pod_uid, JsonView fields) {
    unconfirmed_.erase(address);
    if (const Guest* last = guest_at(address); last != nullptr && last->pod_uid != pod_uid) {
      guests_.erase(address);
    }
    Guest& guest = guests_.try_emplace(address, commons_, pod_uid).first->second;
    auto rules = plan::read_egress_rules(fields);
    guest.rules = rules ? std::move(*rules) : plan::no_way_out();
    if (fields["within"].present()) guest.rules.confine_to(address_set_of(fields["within"]));
    guest.review();
  }

  Task<> read_tunnel() {
    std::string buffer(UINT16_MAX, '\0');
    for (;;) {
      co_await commons_.tunnel.readable();
      for (int count = 0; count < kPacketsInATurn; ++count) {
        const ssize_t size = ::read(commons_.tunnel.get(), buffer.data(), buffer.size());
        if (size < 0 && errno != EAGAIN) ::_exit(1);  // The device has been removed.
        if (size < 0) break;
        route(std::string_view(buffer.data(), size));
      }
    }
  }

  void route(std::string_view bytes) {
    const std::optional<Packet> packet = read_packet(bytes);
    Guest* guest = packet ? guest_at(packet->ends.pod) : nullptr;
    if (guest == nullptr) return;
    if (Flow* flow = guest->find(packet->ends)) {
      flow->take(*packet);
    } else {
      open_flow(*guest, *packet);
    }
  }

  Task<> accept_relayed(net::AsyncFd listener) {
    for (;;) {
      Fd connection = co_await accept_next(loop_, listener);
      tune_for_relay(connection.get());
      const Ends ends = ends_of(connection);
      Guest* guest = guest_at(ends.pod);
      Flow* flow = guest == nullptr ? nullptr : guest->find(ends);
      if (flow != nullptr) flow->attach(std::move(connection));
    }
  }

  Task<> read_queries(net::AsyncFd socket) {
    for (std::string buffer(1024, '\0');;) {
      co_await socket.readable();
      SocketAddress asker{};
      socklen_t length = sizeof asker;
      const ssize_t size =
          ::recvfrom(socket.get(), buffer.data(), buffer.size(), 0, &asker.any, &length);
      Guest* guest = size < 0 ? nullptr : guest_at(asker.ipv4());
      if (guest == nullptr) continue;
      answer_datagram(*guest, {Protocol::kUdp, asker.ipv4(), asker.port()}, socket.get(),
                      std::string_view(buffer.data(), size));
    }
  }

  Task<> accept_queries(net::AsyncFd listener) {
    for (;;) {
      Fd connection = co_await accept_next(loop_, listener);
      const Ends ends = ends_of(connection);
      if (Guest* guest = guest_at(ends.pod)) answer_stream(*guest, ends, std::move(connection));
    }
  }

  net::Loop& loop_;
  Commons commons_;
  std::map<Ipv4, Guest> guests_;
  std::set<Ipv4> unconfirmed_;  // Admitted by an earlier server alone.
  TaskGroup tasks_;
};

bool give_up_rights() {
  // An ordinary user has no id to spare but those of pods, which cannot see this process.
  const uint32_t id = is_rootless() ? kIdsPerPod - 1 : kUplinkId;
  return ::setgroups(0, nullptr) == 0 && ::setgid(id) == 0 && ::setuid(id) == 0 &&
         drop_capabilities() && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

// A flow takes two descriptors at the most.
size_t room_for_flows() {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::min(kMostFlowsInAll, (descriptors.rlim_cur - kSpareDescriptors) / 2);
}

}  // namespace
}  // namespace sandbar::node::uplink

int sandbar::node::uplink_main() {
  if (::fcntl(uplink::kDnsTcpFd, F_GETFD) < 0) {
    log::error("the uplink is started by `sandbar serve`, and not by hand");
    return 2;
  }
  ::prctl(PR_SET_NAME, "pod-uplink");
  if (!uplink::give_up_rights()) return 1;
  net::Loop loop;
  const uplink::Uplink uplink(loop, uplink::room_for_flows());
  loop.run();
  return 1;
}

#include "node/kernel/network.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/fib_rules.h>
#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <nftables/libnftables.h>
#include <sys/ioctl.h>

#include <array>
#include <memory>

#include "base/text.h"
#include "node/kernel/process.h"

namespace sandbar::node {
namespace {

// A packet must come in by the link that leads back to its source. Refusals are answered, so that
// a program in a pod fails at once where it would otherwise wait.
//
// What begins a flow, and all that is not TCP, is forwarded to the uplink's tunnel. A SYN that the
// uplink sends back, and the rest of TCP, is marked for delivery to the uplink's sockets here.
constexpr const char* kRouterRules = R"(
table inet sandbar
delete table inet sandbar
table inet sandbar {
  set senders { type ipv4_addr; size 65535; flags dynamic, timeout; timeout 1m; }
  chain genuine {
    type filter hook prerouting priority raw; policy drop;
    iifname "uplink" tcp flags & syn == syn goto relay
    iifname "uplink" accept
    meta nfproto ipv4 fib saddr . iif oif exists goto admit
  }
  chain admit {
    ip daddr != 10.231.0.0/16 tcp flags & syn == 0 goto relay
    update @senders { ip saddr limit rate over 20000/second burst 1000 packets } drop
    ip daddr 10.231.0.1 meta l4proto { tcp, udp } th dport 53 accept
    ip daddr 10.231.0.0/16 goto refuse
    accept
  }
  chain relay {
    meta l4proto tcp tproxy ip to 10.231.0.1:1 meta mark set 1 accept
    goto refuse
  }
  chain refuse {
    meta l4proto tcp reject with tcp reset
    reject with icmp type port-unreachable
  }
  chain input {
    type filter hook input priority filter; policy drop;
    meta mark 1 accept
    ip daddr 10.231.0.1 accept
  }
  chain forward {
    type filter hook forward priority filter; policy drop;
    iifname "uplink" oifname != "uplink" accept
    iifname != "uplink" oifname "uplink" accept
  }
}
)";
// As the rules have them.
constexpr const char* kTunnelName = "uplink";
constexpr uint16_t kRelayPort = 1;
constexpr uint32_t kRelayMark = 1;

constexpr uint8_t kRelayTable = 100;
constexpr uint32_t kTunnelQueuePackets = 2048;
// No wire is crossed, and the uplink is spared fragments.
constexpr uint32_t kLinkMtu = 65520;
constexpr int kLoopbackIndex = 1;
constexpr const char* kPodLinkName = "eth0";
// Both ends have one hardware address and use no ARP, whose table all namespaces share.
constexpr std::array<uint8_t, 6> kLinkAddress{0x02, 0x73, 0x62, 0x61, 0x72, 0x01};

in_addr_t ipv4_of(std::string_view text) { return ::inet_addr(std::string(text).c_str()); }

// Requests to the routing of the namespace that it was opened in.
class Routing {
 public:
  static Result<Routing> open() {
    Fd socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
    if (!socket) return os_fail("open a netlink socket");
    return Routing(std::move(socket));
  }

  Result<> add_veth(const std::string& name, int peer_network) {
    begin<ifinfomsg>(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL);
    describe_link(name);
    nlattr* info = ::mnl_attr_nest_start(message(), IFLA_LINKINFO);
    ::mnl_attr_put_strz(message(), IFLA_INFO_KIND, "veth");
    nlattr* data = ::mnl_attr_nest_start(message(), IFLA_INFO_DATA);
    nlattr* peer = ::mnl_attr_nest_start(message(), VETH_INFO_PEER);
    ::mnl_nlmsg_put_extra_header(message(), sizeof(ifinfomsg));
    describe_link(kPodLinkName);
    ::mnl_attr_put_u32(message(), IFLA_NET_NS_FD, peer_network);
    for (nlattr* nest : {peer, data, info}) ::mnl_attr_nest_end(message(), nest);
    return send("create a veth pair");
  }

  // Gives the link's index.
  Result<int> bring_up(const std::string& name) {
    auto& link = begin<ifinfomsg>(RTM_NEWLINK, 0);
    link.ifi_flags = link.ifi_change = name == "lo" ? IFF_UP : IFF_UP | IFF_NOARP;
    ::mnl_attr_put_strz(message(), IFLA_IFNAME, name.c_str());
    TRY(send("bring a link up"));
    ifreq query{};
    name.copy(query.ifr_name, IFNAMSIZ - 1);
    if (::ioctl(socket_.get(), SIOCGIFINDEX, &query) != 0) return os_fail("find link {}", name);
    return query.ifr_ifindex;
  }

  Result<> add_address(int link, std::string_view ip) {
    begin<ifaddrmsg>(RTM_NEWADDR, NLM_F_CREATE) = {
        .ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = static_cast<uint32_t>(link)};
    ::mnl_attr_put_u32(message(), IFA_LOCAL, ipv4_of(ip));
    return send("add an address");
  }

  // Replaces the route of an earlier pod at that address, whose link may not have gone yet.
  Result<> route_to(int link, std::string_view ip) {
    rtmsg& route = begin_route(link);
    route.rtm_dst_len = 32;
    route.rtm_scope = RT_SCOPE_LINK;
    ::mnl_attr_put_u32(message(), RTA_DST, ipv4_of(ip));
    return send("add a route");
  }

  Result<> route_all_through(int link, std::string_view gateway) {
    begin_route(link).rtm_flags = RTNH_F_ONLINK;
    ::mnl_attr_put_u32(message(), RTA_GATEWAY, ipv4_of(gateway));
    return send("add the default route");
  }

  Result<int> bring_up_tunnel() {
    begin<ifinfomsg>(RTM_NEWLINK, 0);
    ::mnl_attr_put_strz(message(), IFLA_IFNAME, kTunnelName);
    ::mnl_attr_put_u32(message(), IFLA_MTU, kLinkMtu);
    ::mnl_attr_put_u32(message(), IFLA_TXQLEN, kTunnelQueuePackets);
    TRY(send("size the tunnel"));
    return bring_up(kTunnelName);
  }

  Result<> route_all_to(int link) {
    begin_route(link).rtm_scope = RT_SCOPE_LINK;
    return send("add the default route");
  }

  // Whatever their destination.
  Result<> deliver_marked_packets() {
    rtmsg& route = begin_route(kLoopbackIndex);
    route.rtm_table = kRelayTable;
    route.rtm_scope = RT_SCOPE_HOST;
    route.rtm_type = RTN_LOCAL;
    TRY(send("add a local route"));
    begin<fib_rule_hdr>(RTM_NEWRULE, NLM_F_CREATE | NLM_F_EXCL) = {
        .family = AF_INET, .table = kRelayTable, .action = FR_ACT_TO_TBL};
    ::mnl_attr_put_u32(message(), FRA_PRIORITY, kRelayTable);
    ::mnl_attr_put_u32(message(), FRA_FWMARK, kRelayMark);
    const Result<> added = send("add a routing rule");
    return added.failed_with(Code::kAlreadyExists) ? Result<>() : added;
  }

  // Such as RTN_LOCAL.
  Result<unsigned> type_of_route_to(uint32_t address) {
    begin<rtmsg>(RTM_GETROUTE, 0) = {.rtm_family = AF_INET, .rtm_dst_len = 32};
    ::mnl_attr_put_u32(message(), RTA_DST, htonl(address));
    TRY(send("find a route"));
    if (message()->nlmsg_type != RTM_NEWROUTE) return fail(Code::kInternal, "no route was given");
    return static_cast<rtmsg*>(::mnl_nlmsg_get_payload(message()))->rtm_type;
  }

 private:
  explicit Routing(Fd socket) : socket_(std::move(socket)) {}

  nlmsghdr* message() { return reinterpret_cast<nlmsghdr*>(buffer_.data()); }

  template <class Header>
  Header& begin(uint16_t type, unsigned flags) {
    buffer_.fill(0);
    ::mnl_nlmsg_put_header(buffer_.data());
    message()->nlmsg_type = type;
    message()->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    return *static_cast<Header*>(::mnl_nlmsg_put_extra_header(message(), sizeof(Header)));
  }

  rtmsg& begin_route(int link) {
    auto& route = begin<rtmsg>(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE);
    route = {.rtm_family = AF_INET,
             .rtm_table = RT_TABLE_MAIN,
             .rtm_protocol = RTPROT_STATIC,
             .rtm_type = RTN_UNICAST};
    ::mnl_attr_put_u32(message(), RTA_OIF, link);
    return route;
  }

  void describe_link(const std::string& name) {
    ::mnl_attr_put_strz(message(), IFLA_IFNAME, name.c_str());
    ::mnl_attr_put(message(), IFLA_ADDRESS, kLinkAddress.size(), kLinkAddress.data());
    ::mnl_attr_put_u32(message(), IFLA_MTU, kLinkMtu);
    ::mnl_attr_put_u32(message(), IFLA_NUM_TX_QUEUES, 1);
    ::mnl_attr_put_u32(message(), IFLA_NUM_RX_QUEUES, 1);
  }

  Result<> send(std::string_view attempt) {
    if (::send(socket_.get(), message(), message()->nlmsg_len, 0) < 0)
      return os_fail("{}", attempt);
    const ssize_t size = ::recv(socket_.get(), buffer_.data(), buffer_.size(), 0);
    if (size < 0 || ::mnl_cb_run(buffer_.data(), size, 0, 0, nullptr, nullptr) < 0) {
      return os_fail("{}", attempt);
    }
    return {};
  }

  Fd socket_;
  alignas(nlmsghdr) std::array<char, 1024> buffer_{};
};

// Links made from now on get no IPv6. A kernel without IPv6 has no such setting.
Result<> keep_links_ipv4() {
  auto written = write_file("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
  if (written.failed_with(Code::kNotFound)) return {};
  return written;
}

Result<> load_router_rules() {
  const std::unique_ptr<nft_ctx, decltype(&::nft_ctx_free)> nft(::nft_ctx_new(NFT_CTX_DEFAULT),
                                                                &::nft_ctx_free);
  ::nft_ctx_buffer_error(nft.get());
  if (::nft_run_cmd_from_buffer(nft.get(), kRouterRules) == 0) return {};
  return fail(Code::kUnsupported,
              "the kernel needs nftables with inet, fib, limit, reject and tproxy: {}",
              cut(::nft_ctx_get_error_buffer(nft.get()), '\n').first);
}

// A new namespace copies these from the host. The rules check sources themselves.
Result<> forward_between_links() {
  for (const char* links : {"all", "default"}) {
    for (const char* check : {"rp_filter", "src_valid_mark"}) {
      TRY(write_file(fmt::format("/proc/sys/net/ipv4/conf/{}/{}", links, check), "0"));
    }
  }
  return write_file("/proc/sys/net/ipv4/ip_forward", "1");
}

Result<Fd> open_tunnel() {
  TRY_ASSIGN(Fd tunnel, open_file("/dev/net/tun", O_RDWR));
  ifreq request{};
  std::string_view(kTunnelName).copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TUN | IFF_NO_PI;
  if (::ioctl(tunnel.get(), TUNSETIFF, &request) != 0) return os_fail("create a tunnel");
  return tunnel;
}

Result<Fd> router_socket(int type, uint16_t port) {
  Fd socket(::socket(AF_INET, type | SOCK_CLOEXEC, 0));
  const int yes = 1;
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {ipv4_of(kRouterIp)}};
  if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      ::setsockopt(socket.get(), SOL_IP, IP_TRANSPARENT, &yes, sizeof yes) != 0 ||
      ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return os_fail("bind the router's port {}", port);
  }
  // What waits here is the host's memory, and there is no distance for a window to cover.
  const int buffer_bytes = 512 << 10;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &buffer_bytes, sizeof buffer_bytes);
  if (type == SOCK_STREAM && ::listen(socket.get(), SOMAXCONN) != 0) return os_fail("listen");
  return socket;
}

}  // namespace

std::string pod_ip(unsigned number) {
  return fmt::format("10.231.{}.{}", 1 + (number / 254), 1 + (number % 254));
}

const std::vector<LinkFacts>& pod_links() {
  const auto link = [](const char* name, int type, unsigned flags, uint32_t mtu,
                       std::array<uint8_t, 6> mac, const char* state) {
    return LinkFacts{name,
                     {{"address", fmt::format("{:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", mac[0],
                                              mac[1], mac[2], mac[3], mac[4], mac[5])},
                      {"carrier", "1"},
                      {"flags", fmt::format("{:#x}", flags)},
                      {"mtu", std::to_string(mtu)},
                      {"operstate", state},
                      {"type", std::to_string(type)}}};
  };
  static const std::vector kLinks{
      link("lo", ARPHRD_LOOPBACK, IFF_UP | IFF_LOOPBACK, 65536, {}, "unknown"),
      link(kPodLinkName, ARPHRD_ETHER, IFF_UP | IFF_BROADCAST | IFF_NOARP | IFF_MULTICAST, kLinkMtu,
           kLinkAddress, "up")};
  return kLinks;
}

Result<Fd> make_router() {
  return in_network(-1, []() -> Result<Fd> {
    // libnftables ends the program where this socket cannot be had.
    if (!Fd(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER))) {
      return os_fail("the kernel needs nftables");
    }
    TRY(load_router_rules());
    TRY(keep_links_ipv4());
    TRY_ASSIGN(Routing routing, Routing::open());
    TRY(routing.bring_up("lo"));
    TRY(routing.add_address(kLoopbackIndex, kRouterIp));
    return open_file("/proc/thread-self/ns/net", O_RDONLY);
  });
}

Result<UplinkEnds> open_uplink(int router) {
  UplinkEnds ends;
  TRY(in_network(router, [&]() -> Result<Fd> {
    TRY(load_router_rules());  // The router may be an earlier release's.
    TRY(forward_between_links());
    TRY_ASSIGN(ends.tunnel, open_tunnel());
    TRY_ASSIGN(Routing routing, Routing::open());
    TRY_ASSIGN(const int index, routing.bring_up_tunnel());
    TRY(routing.route_all_to(index));
    TRY(routing.deliver_marked_packets());
    TRY_ASSIGN(ends.tcp, router_socket(SOCK_STREAM, kRelayPort));
    TRY_ASSIGN(ends.dns_udp, router_socket(SOCK_DGRAM, kDnsPort));
    TRY_ASSIGN(ends.dns_tcp, router_socket(SOCK_STREAM, kDnsPort));
    return Fd();
  }));
  return ends;
}

Result<bool> is_own_address(uint32_t address) {
  TRY_ASSIGN(Routing routing, Routing::open());
  TRY_ASSIGN(const unsigned type, routing.type_of_route_to(address));
  return type != RTN_UNICAST;
}

Result<> connect_pod(int router, int pod, const std::string& link, const std::string& ip,
                     unsigned id_base) {
  const auto router_side = [&]() -> Result<Fd> {
    TRY_ASSIGN(Routing routing, Routing::open());
    TRY(routing.add_veth(link, pod));
    TRY_ASSIGN(const int index, routing.bring_up(link));
    TRY(routing.route_to(index, ip));
    return Fd();
  };
  TRY(in_network(pod, [&]() -> Result<Fd> {
    TRY(keep_links_ipv4());
    // As container engines set them: any user may ping, and bind a low port.
    TRY(write_file("/proc/sys/net/ipv4/ping_group_range",
                   fmt::format("{} {}", id_base, id_base + 65535)));
    TRY(write_file("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"));
    TRY(in_network(router, router_side));
    TRY_ASSIGN(Routing routing, Routing::open());
    TRY(routing.bring_up("lo"));
    TRY_ASSIGN(const int index, routing.bring_up(kPodLinkName));
    TRY(routing.add_address(index, ip));
    TRY(routing.route_all_through(index, kRouterIp));
    return Fd();
  }));
  return {};
}

}  // namespace sandbar::node

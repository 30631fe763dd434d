#include "node/kernel/network.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/if.h>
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
constexpr const char* kRouterRules = R"(
table inet sandbar {
  chain genuine {
    type filter hook prerouting priority raw; policy drop;
    meta nfproto ipv4 fib saddr . iif oif exists jump admit
  }
  chain admit {
    meta l4proto tcp reject with tcp reset
    reject with icmp type port-unreachable
  }
  chain input { type filter hook input priority filter; policy drop; }
  chain forward { type filter hook forward priority filter; policy drop; }
}
)";

constexpr int kLoopbackIndex = 1;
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
    describe_link("eth0");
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
  return fail(Code::kUnsupported, "the kernel needs nftables with inet, fib and reject: {}",
              cut(::nft_ctx_get_error_buffer(nft.get()), '\n').first);
}

}  // namespace

std::string pod_ip(unsigned number) {
  return fmt::format("10.231.{}.{}", 1 + (number / 254), 1 + (number % 254));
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
    TRY_ASSIGN(const int index, routing.bring_up("eth0"));
    TRY(routing.add_address(index, ip));
    TRY(routing.route_all_through(index, kRouterIp));
    return Fd();
  }));
  return {};
}

}  // namespace sandbar::node

#include "node/criu/network.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/if.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <array>
#include <cstring>
#include <vector>

#include "base/file.h"

namespace sandbar::node::criu {
namespace {

constexpr const char* kBorrowingLink = "lo:source";

Result<> link_control(uint32_t command, const std::string& name, ifreq& request) {
  const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  return ::ioctl(socket.get(), command, &request) == 0 ? Result<>() : os_fail("set up {}", name);
}

bool is_loopback(const inet_diag_msg& socket) {
  const auto& address = socket.id.idiag_src;
  const auto is_ipv4_loopback = [](uint32_t word) { return ntohl(word) >> 24U == IN_LOOPBACKNET; };
  if (socket.idiag_family == AF_INET) return is_ipv4_loopback(address[0]);
  // A pod's only IPv6 address is ::1, so any other is a mapped one.
  return address[2] != htonl(0xFFFF) || is_ipv4_loopback(address[3]);
}

bool ask_about_sockets(int netlink, uint16_t type, uint16_t flags, const inet_diag_req_v2& about) {
  const struct {
    nlmsghdr head;
    inet_diag_req_v2 body;
  } request{{sizeof request, type, static_cast<uint16_t>(NLM_F_REQUEST | flags)}, about};
  return ::send(netlink, &request, sizeof request, 0) > 0;
}

std::vector<inet_diag_sockid> outside_sockets(int netlink, const inet_diag_req_v2& kind) {
  std::vector<inet_diag_sockid> found;
  const auto note = [](const nlmsghdr* message, void* ids) {
    const auto& socket = *static_cast<const inet_diag_msg*>(::mnl_nlmsg_get_payload(message));
    if (socket.id.idiag_dport != 0 && !is_loopback(socket)) {
      static_cast<std::vector<inet_diag_sockid>*>(ids)->push_back(socket.id);
    }
    return MNL_CB_OK;
  };
  alignas(nlmsghdr) std::array<char, 8192> buffer{};
  for (bool more = ask_about_sockets(netlink, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, kind); more;) {
    const ssize_t size = ::recv(netlink, buffer.data(), buffer.size(), 0);
    more = size > 0 && ::mnl_cb_run(buffer.data(), size, 0, 0, note, &found) > MNL_CB_STOP;
  }
  return found;
}

}  // namespace

Result<> set_link_up(const std::string& name, bool up) {
  ifreq request{};
  request.ifr_flags = up ? IFF_UP : 0;
  return link_control(SIOCSIFFLAGS, name, request);
}

Result<> borrow_address(const std::string& ip) {
  const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {::inet_addr(ip.c_str())}};
  ifreq request{};
  std::memcpy(&request.ifr_addr, &address, sizeof address);
  return link_control(SIOCSIFADDR, kBorrowingLink, request);
}

Result<> return_address() { return set_link_up(kBorrowingLink, false); }

void abort_outside_connections() {
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    for (const uint8_t protocol : {IPPROTO_TCP, IPPROTO_UDP}) {
      const Fd netlink(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
      // The states from ESTABLISHED to CLOSING, less those of a socket that has no peer.
      constexpr uint32_t kConnected = 0xFFEU & ~((1U << TCP_LISTEN) | (1U << TCP_CLOSE));
      inet_diag_req_v2 about{
          .sdiag_family = family, .sdiag_protocol = protocol, .idiag_states = kConnected};
      for (const inet_diag_sockid& id : outside_sockets(netlink.get(), about)) {
        about.id = id;
        ask_about_sockets(netlink.get(), SOCK_DESTROY, 0, about);
      }
    }
  }
}

}  // namespace sandbar::node::criu

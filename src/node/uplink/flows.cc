#include "node/uplink/flows.h"

#include "base/async.h"
#include "node/kernel/network.h"
#include "node/uplink/greeting.h"
#include "node/uplink/resolver.h"

namespace sandbar::node::uplink {
namespace {

using plan::Verdict;

constexpr Duration kDialTime = 60s;
constexpr Duration kNamedDialTime = 10s;  // For each address of a name.
constexpr size_t kMostNamedDials = 4;
constexpr Duration kHandshakeTime = 30s;  // For the pod's part, with its greeting.
constexpr Duration kDatagramIdleTime = 60s;
constexpr Duration kExchangeIdleTime = 10s;  // For pings and DNS, which use a port but once.
constexpr size_t kMostDatagramBytes = 65507;

// The pod's SYN is held until the remote end has answered, so that its connect() succeeds, fails or
// waits as that one does. Then the SYN goes back to the router, which hands it to our listener.
class TcpFlow final : public Flow {
 public:
  TcpFlow(Guest& guest, const Packet& syn, plan::Destination destination)
      : guest_(guest),
        loop_(guest.commons.loop),
        syn_(syn.whole),
        destination_(std::move(destination)),
        by_name_(guest.judge(destination_) == Verdict::kAskName),
        attached_(loop_) {}

  Task<> run() override {
    Result<> joined;
    if (by_name_) {
      joined = co_await join_by_name();
    } else {
      joined = co_await join_by_address();
    }
    if (joined) co_await relay_sockets(loop_, *inner_, *outer_, guest_.commons.scratch);
  }

  void take(const Packet& syn) override {
    syn_ = syn.whole;
    if (accepting_) guest_.commons.emit(syn_);
  }

  void attach(Fd socket) override {
    auto adopted = net::AsyncFd::adopt(loop_, std::move(socket));
    if (!accepting_ || inner_ || !adopted) return;
    inner_ = std::move(*adopted);
    attached_.notify();
  }

  [[nodiscard]] bool allowed() const override {
    const Verdict verdict = guest_.judge(destination_);
    return verdict == Verdict::kPass || (verdict == Verdict::kAskName && by_name_);
  }

 private:
  Task<Result<>> join_by_address() {
    const Result<> dialled = co_await dial(kDialTime);
    if (dialled) co_return co_await with_timeout(loop_, kHandshakeTime, "", accept());
    const Packet syn = read_packet(syn_).value();
    guest_.commons.emit(dialled.error().os_error == ECONNREFUSED ? refusal_of(syn)
                                                                 : no_route_for(syn));
    co_return dialled;
  }

  // The address that the pod chose is not used, or a line in its /etc/hosts would open any.
  Task<Result<>> join_by_name() {
    std::string greeting;
    CO_TRY(co_await with_timeout(loop_, kHandshakeTime, "", hear_name(greeting)));
    if (!guest_.rules.allows_name(destination_.name)) co_return refused();
    Question question{destination_.name};
    CO_TRY_ASSIGN(const std::string reply,
                  co_await resolve(loop_, guest_.commons.name_servers, std::move(question)));
    std::vector<Ipv4> addresses = addresses_in(reply);
    addresses.resize(std::min(addresses.size(), kMostNamedDials));
    for (const Ipv4 address : addresses) {
      const Result<bool> on_host = is_own_address(address);
      destination_.address = address;
      destination_.on_host = !on_host || *on_host;
      if (guest_.judge(destination_) != Verdict::kPass) continue;
      const Result<> dialled = co_await dial(kNamedDialTime);
      if (dialled) co_return co_await send_all(*outer_, greeting);
    }
    co_return refused();
  }

  Task<Result<>> hear_name(std::string& greeting) {
    CO_TRY(co_await accept());
    std::optional<std::string> name;
    while (!name) {
      CO_TRY(co_await receive_more(*inner_, greeting, 4096));
      name = host_greeted_in(greeting);
    }
    destination_.name = std::move(*name);
    co_return Result<>();
  }

  Task<Result<>> dial(Duration limit) {
    const auto peer = SocketAddress::of(destination_.address, destination_.port);
    CO_TRY_ASSIGN(outer_, begin_connection(loop_, peer, SOCK_STREAM));
    tune_for_relay(outer_->get());
    co_return co_await with_timeout(loop_, limit, "", connected(*outer_));
  }

  Task<Result<>> accept() {
    accepting_ = true;
    guest_.commons.emit(syn_);
    while (!inner_) co_await attached_.wait();
    co_return Result<>();
  }

  static Error refused() { return fail(Code::kForbidden, "not allowed"); }

  Guest& guest_;
  net::Loop& loop_;
  std::string syn_;
  plan::Destination destination_;
  bool by_name_;
  bool accepting_ = false;
  Signal attached_;
  std::optional<net::AsyncFd> inner_;
  std::optional<net::AsyncFd> outer_;
};

// Its socket is connected, so only the remote end that was judged can answer.
class DatagramFlow final : public Flow {
 public:
  DatagramFlow(Guest& guest, const Packet& first, plan::Destination destination,
               net::AsyncFd socket)
      : guest_(guest),
        ends_(first.ends),
        refusal_(refusal_of(first)),
        destination_(std::move(destination)),
        socket_(std::move(socket)) {
    ++guest_.commons.datagram_flows;
    take(first);
  }
  ~DatagramFlow() override { --guest_.commons.datagram_flows; }

  Task<> run() override {
    std::ignore = co_await first_of(guest_.commons.loop, pass_replies(), await_silence());
  }

  void take(const Packet& packet) override {
    used_ = true;
    if (::send(socket_.get(), packet.payload.data(), packet.payload.size(), 0) < 0) pass_error();
  }

  [[nodiscard]] bool allowed() const override {
    return guest_.judge(destination_) == Verdict::kPass;
  }

 private:
  Task<bool> pass_replies() {
    std::vector<char>& scratch = guest_.commons.scratch;
    for (;;) {
      co_await socket_.readable();
      const ssize_t size = ::recv(socket_.get(), scratch.data(), kMostDatagramBytes, 0);
      if (size < 0) {
        pass_error();
        continue;
      }
      used_ = true;
      guest_.commons.emit(datagram_for(ends_, std::string_view(scratch.data(), size)));
    }
  }

  void pass_error() const {
    if (errno == ECONNREFUSED) guest_.commons.emit(refusal_);
  }

  Task<bool> await_silence() {
    const bool brief = ends_.protocol == Protocol::kIcmp || ends_.remote_port == kDnsPort;
    while (std::exchange(used_, false)) {
      co_await sleep_for(guest_.commons.loop, brief ? kExchangeIdleTime : kDatagramIdleTime);
    }
    co_return true;
  }

  Guest& guest_;
  Ends ends_;
  std::string refusal_;
  plan::Destination destination_;
  net::AsyncFd socket_;
  bool used_ = false;
};

Result<std::unique_ptr<Flow>> make_flow(Guest& guest, const Packet& packet) {
  const Ends& ends = packet.ends;
  plan::Destination destination{ends.remote, ends.remote_port, ends.protocol == Protocol::kTcp};
  const bool has_room = destination.tcp ? guest.has_room() : guest.has_room_for_datagrams();
  // The rules come first, so that a refusal tells nothing of the host's routes.
  if (!has_room || guest.judge(destination) == Verdict::kRefuse) return nullptr;
  TRY_ASSIGN(destination.on_host, is_own_address(ends.remote));
  if (guest.judge(destination) == Verdict::kRefuse) return nullptr;
  if (destination.tcp) return std::make_unique<TcpFlow>(guest, packet, std::move(destination));
  TRY_ASSIGN(net::AsyncFd socket,
             begin_connection(guest.commons.loop, SocketAddress::of(ends.remote, ends.remote_port),
                              SOCK_DGRAM, static_cast<int>(ends.protocol)));
  return std::make_unique<DatagramFlow>(guest, packet, std::move(destination), std::move(socket));
}

}  // namespace

void open_flow(Guest& guest, const Packet& packet) {
  auto flow = make_flow(guest, packet);
  if (flow && *flow) {
    guest.start(packet.ends, std::move(*flow));
  } else {
    guest.commons.emit(flow ? refusal_of(packet) : no_route_for(packet));
  }
}

}  // namespace sandbar::node::uplink

#include "node/uplink/client.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "node/kernel/network.h"
#include "node/kernel/process.h"
#include "node/launcher/run_record.h"
#include "node/uplink/sockets.h"
#include "store/work_queue.h"

namespace sandbar::node::uplink {
namespace {

constexpr const char* kUplinkSocket = "uplink.sock";
constexpr Duration kOrderTime = 10s;
constexpr Duration kSteadyTime = 10s;

Path record_in(const Path& node_dir) { return run_record_path(node_dir, "uplink"); }

// An uplink is taken up only by the same program, between the same two namespaces.
Result<std::string> identity_with(int router) {
  std::string identity;
  for (const char* path : {"/proc/self/exe", "/proc/self/ns/net"}) {
    struct stat file{};
    if (::stat(path, &file) != 0) return os_fail("examine {}", path);
    identity += fmt::format("{}:{}:", file.st_dev, file.st_ino);
  }
  struct stat network{};
  if (::fstat(router, &network) != 0) return os_fail("examine the router's namespace");
  return identity + std::to_string(network.st_ino);
}

// By way of the folder's descriptor, since a socket's path may have only 107 bytes.
Result<Fd> order_socket(const Path& node_dir, bool listen) {
  TRY_ASSIGN(const Fd folder, open_file(node_dir, O_PATH));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/{}", folder.get(), kUplinkSocket)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  const auto* any = reinterpret_cast<const sockaddr*>(&address);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listen) {
    if (::connect(socket.get(), any, sizeof address) != 0) return os_fail("reach the uplink");
    return socket;
  }
  ::unlinkat(folder.get(), kUplinkSocket, 0);
  if (::fchmod(socket.get(), 0600) != 0 || ::bind(socket.get(), any, sizeof address) != 0 ||
      ::listen(socket.get(), 8) != 0) {
    return os_fail("create {}", (node_dir / kUplinkSocket).native());
  }
  return socket;
}

// One of an earlier server is not ours to reap.
void reap_uplink(int pidfd) {
  siginfo_t ended{};
  ::waitid(P_PIDFD, pidfd, &ended, WEXITED | WNOHANG);
}

Result<> kill_uplink(int pidfd) {
  send_signal(pidfd, SIGKILL);
  if (!wait_until(30s, [&] { return has_exited(pidfd); })) return timed_out("end the uplink", 30s);
  reap_uplink(pidfd);
  return {};
}

Result<> record_uplink(const Path& node_dir, pid_t pid, const std::string& identity) {
  TRY_ASSIGN(const ProcessFacts facts, process_facts(pid));
  return write_run_record(
      record_in(node_dir),
      {.pid = pid, .start_ticks = facts.start_ticks, .boot = boot_id(), .image_id = identity});
}

}  // namespace

Client::Client(net::Loop& loop, Path node_dir, Fd router, Callback brief)
    : loop_(loop),
      node_dir_(std::move(node_dir)),
      router_(std::move(router)),
      brief_(std::move(brief)),
      has_unsent_(loop),
      progress_(loop) {}

Result<> Client::start() {
  const Result<> connected = connect();
  if (!connected && !connected.failed_with(Code::kNoSpace)) {
    return connected.error().within("give sandboxes a way out");
  }
  tasks_.spawn(keep());
  return {};
}

Result<> Client::connect() {
  TRY_ASSIGN(const std::string identity, identity_with(router_.get()));
  const auto record = read_run_record(record_in(node_dir_));
  auto process = record && record->image_id == identity ? find_process(*record) : Fd();
  auto socket = process && *process ? order_socket(node_dir_, false) : Fd();
  if (socket && *socket) {
    TRY_ASSIGN(process_, net::AsyncFd::adopt(loop_, std::move(*process)));
    TRY_ASSIGN(socket_, net::AsyncFd::adopt(loop_, std::move(*socket)));
  } else {
    TRY(end_uplink(node_dir_));
    TRY(spawn(identity));
  }
  brief_();
  return {};
}

// We connect first. Should we die before it is recorded, it so sees us hang up, and ends.
Result<> Client::spawn(const std::string& identity) {
  TRY_ASSIGN(const Fd listener, order_socket(node_dir_, true));
  TRY_ASSIGN(Fd connection, order_socket(node_dir_, false));
  TRY_ASSIGN(net::AsyncFd socket, net::AsyncFd::adopt(loop_, std::move(connection)));
  TRY_ASSIGN(const UplinkEnds ends, open_uplink(router_.get()));
  const std::vector fds{listener.get(), ends.tunnel.get(), ends.tcp.get(), ends.dns_udp.get(),
                        ends.dns_tcp.get()};
  TRY_ASSIGN(const pid_t pid,
             spawn_detached("/proc/self/exe", {"sandbar", "uplink", node_dir_}, fds, false));
  TRY_ASSIGN(Fd process, open_process(pid));
  if (Result<> recorded = record_uplink(node_dir_, pid, identity); !recorded) {
    TRY(kill_uplink(process.get()));
    return recorded;
  }
  TRY_ASSIGN(process_, net::AsyncFd::adopt(loop_, std::move(process)));
  socket_ = std::move(socket);
  return {};
}

Task<> Client::keep() {
  for (int failures = 0;; ++failures) {
    if (socket_) {
      const Time began = loop_.now();
      std::ignore = co_await first_of(loop_, write_orders(), read_receipts());
      send_signal(process_->get(), SIGKILL);
      while (!has_exited(process_->get())) co_await process_->readable();
      reap_uplink(process_->get());
      socket_.reset();
      unsent_.clear();
      settled_ = ordered_;
      progress_.notify();
      log::warn("the uplink has ended, and sandboxes' connections with it; starting another");
      if (loop_.now() - began > kSteadyTime) failures = 0;
    }
    co_await sleep_for(loop_, backoff(loop_, failures + 1));
    if (const Result<> connected = connect(); !connected) {
      log::warn("sandboxes have no way out: {}", connected.error().message);
    }
  }
}

Task<bool> Client::write_orders() {
  for (;;) {
    while (unsent_.empty()) co_await has_unsent_.wait();
    const std::string orders = std::exchange(unsent_, {});
    const Result<> sent = co_await send_all(*socket_, orders);
    if (!sent) co_return false;
  }
}

Task<bool> Client::read_receipts() {
  for (std::string receipts;; receipts.clear()) {
    const Result<> received = co_await receive_more(*socket_, receipts, 1024);
    if (!received) co_return false;
    settled_ += receipts.size();
    progress_.notify();
  }
}

void Client::send(const Json& order) {
  if (!socket_) return;  // The next one is briefed.
  unsent_ += to_json(order) + "\n";
  ++ordered_;
  has_unsent_.notify();
}

Task<> Client::settled() {
  const uint64_t awaited = ordered_;
  if (settled_ >= awaited) co_return;
  const Subscription patience = loop_.call_after(kOrderTime, [this, awaited] {
    if (settled_ < awaited) send_signal(process_->get(), SIGKILL);
  });
  while (settled_ < awaited) co_await progress_.wait();
}

Result<> end_uplink(const Path& node_dir) {
  const auto record = read_run_record(record_in(node_dir));
  if (!record) return {};
  TRY_ASSIGN(const Fd process, find_process(*record));
  return process ? kill_uplink(process.get()) : Result<>();
}

}  // namespace sandbar::node::uplink

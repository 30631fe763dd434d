#include "node/oci/shim_client.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/async.h"
#include "base/json.h"
#include "net/mux.h"
#include "node/kernel/process.h"
#include "node/launcher/wire.h"
#include "node/oci/shim_protocol.h"

namespace sandbar::node::oci {
namespace {

constexpr Duration kMuxDialLimit = 30s;

Error not_running() { return fail(Code::kNotFound, "the container is not running"); }

Result<Fd> borrow_from_shim(int shim, int number) {
  Fd copy(static_cast<int>(::syscall(SYS_pidfd_getfd, shim, number, 0)));
  if (copy) return copy;
  if (errno == ESRCH || errno == EBADF) return not_running();
  return os_fail("reach a container's shim");
}

// Gives the socket that the reply will come to.
Result<net::AsyncFd> send_order(net::Loop& loop, int shim, char verb, const Fd& subject) {
  TRY_ASSIGN(const Fd orders, borrow_from_shim(shim, shim::kOrdersFd));
  TRY_ASSIGN(auto ends, wire::socket_pair());
  TRY(wire::send(orders.get(), std::string(1, verb), {ends.second.get(), subject.get()}));
  return net::AsyncFd::adopt(loop, std::move(ends.first));
}

Task<Result<Outcome>> await_answer(net::AsyncFd& socket) {
  for (;;) {
    co_await socket.readable();
    const auto packet = wire::receive(socket.get());
    if (!packet && packet.error().os_error == EAGAIN) continue;
    if (!packet || packet->bytes.empty()) co_return not_running();
    CO_TRY_ASSIGN(const Json body, parse_json(packet->bytes));
    const JsonView reply(body);
    if (reply["error"].present()) co_return fail(Code::kUnavailable, "{}", reply["error"].text());
    co_return Outcome{static_cast<int32_t>(reply["status"].integer()), reply["output"].string()};
  }
}

Task<Result<net::StreamPtr>> no_stream(Error why) { co_return why; }

}  // namespace

Result<Fd> first_process(int shim) { return borrow_from_shim(shim, shim::kFirstProcessFd); }

Result<RunRecord> record_of_first_process(RunRecord shim) {
  TRY_ASSIGN(const Fd outer, find_process(shim));
  TRY_ASSIGN(const Fd inner, first_process(outer.get()));
  TRY_ASSIGN(const std::string info, read_file(fmt::format("/proc/self/fdinfo/{}", inner.get())));
  for (const std::string_view line : split(info, '\n')) {
    if (line.starts_with("Pid:")) shim.pid = parse_number<pid_t>(trim(line.substr(4))).value_or(0);
  }
  const auto facts = process_facts(shim.pid);
  if (!facts || has_exited(inner.get())) return not_running();
  shim.start_ticks = facts->start_ticks;
  return shim;
}

Task<Result<Outcome>> exec_in_gvisor(net::Loop& loop, int shim, std::vector<std::string> command) {
  CO_TRY_ASSIGN(const Fd file, sealed_file("command", to_json(json_of(command))));
  CO_TRY_ASSIGN(net::AsyncFd socket, send_order(loop, shim, shim::kExec, file));
  co_return co_await await_answer(socket);
}

Task<Result<net::AsyncFd>> checkpoint_gvisor(net::Loop& loop, int shim, Path folder) {
  CO_TRY_ASSIGN(const Fd image, open_file(folder, O_RDONLY | O_DIRECTORY));
  CO_TRY_ASSIGN(net::AsyncFd socket, send_order(loop, shim, shim::kCheckpoint, image));
  const Result<Outcome> saved = co_await await_answer(socket);
  if (saved) co_return std::move(socket);
  Error error = saved.error();
  if (to_lower(error.message).find("no space left") != std::string::npos) {
    error.code = Code::kNoSpace;
  } else if (error.message.starts_with("runsc checkpoint:")) {
    error.code = Code::kUnsupported;  // The sandbox holds what gVisor cannot save.
  }
  co_return error;
}

struct MuxPorts::Link {
  Link(net::Loop& owner, net::StreamPtr socket)
      : loop(owner), stream(std::move(socket)), dialer(loop, *stream, *stream) {}

  net::Loop& loop;
  net::StreamPtr stream;
  net::MuxDialer dialer;
};

Task<Result<net::StreamPtr>> MuxPorts::dial(net::Loop& loop, int shim, uint16_t port) {
  if (!link_ || !link_->dialer.alive()) {
    auto socket = borrow_from_shim(shim, shim::kMuxFd);
    if (!socket) return no_stream(socket.error());
    auto stream = net::stream_of(loop, std::move(*socket));
    if (!stream) return no_stream(stream.error());
    link_ = std::make_shared<Link>(loop, std::move(*stream));
  }
  return dial_over(link_, port);
}

Task<Result<net::StreamPtr>> MuxPorts::dial_over(std::shared_ptr<Link> link, uint16_t port) {
  co_return co_await with_timeout(link->loop, kMuxDialLimit,
                                  fmt::format("connect to port {}", port), link->dialer.dial(port));
}

}  // namespace sandbar::node::oci

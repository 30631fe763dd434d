#include "node/pods/probes.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "net/http.h"
#include "node/kernel/process.h"
#include "node/spec/environment.h"

namespace sandbar::node {
namespace {

// Kubernetes reads 0 as unset.
int64_t probe_setting(JsonView probe, std::string_view name, int64_t fallback) {
  const int64_t value = probe[name].integer();
  return value > 0 ? std::min<int64_t>(value, INT32_MAX) : fallback;
}

// Only the status line is read: a body may be endless.
Task<Result<>> get_status(net::Stream& stream, JsonView get) {
  const auto is_safe = [](unsigned char byte) { return byte > ' ' && byte < 0x7F; };
  std::string request = get["path"].text().starts_with('/') ? "GET " : "GET /";
  for (const char byte : get["path"].text()) {
    request += is_safe(byte) ? std::string(1, byte) : net::percent_encode({&byte, 1});
  }
  request += " HTTP/1.1\r\nConnection: close\r\n";
  bool has_host = false;
  for (const JsonView header : get["httpHeaders"].items()) {
    const std::string line = fmt::format("{}: {}", header["name"].text(), header["value"].text());
    if (line.find_first_of("\r\n") != std::string::npos) {
      co_return fail(Code::kInvalid, "header {} holds a line break", quote(line));
    }
    has_host = has_host || equal_ignoring_case(header["name"].text(), "Host");
    request += line + "\r\n";
  }
  request += has_host ? "\r\n" : "Host: localhost\r\n\r\n";
  CO_TRY(co_await stream.write(request));

  std::array<char, sizeof "HTTP/1.1 200" - 1> line{};
  for (std::span<char> left = line; !left.empty();) {
    CO_TRY_ASSIGN(const size_t count, co_await stream.read(left));
    if (count == 0) break;
    left = left.subspan(count);
  }
  const std::string_view answer(line.data(), line.size());
  const int status = parse_number<int>(cut(answer, ' ').second).value_or(0);
  if (answer.starts_with("HTTP/") && status >= 200 && status < 400) co_return Result<>();
  co_return fail(Code::kUnavailable, "the answer was {}", quote(answer));
}

}  // namespace

Task<Result<net::StreamPtr>> dial_inside(net::Loop& loop, std::function<int()> process,
                                         std::string ip, uint16_t port) {
  const std::array<net::Address, 3> addresses{{{"127.0.0.1", port}, {"::1", port}, {ip, port}}};
  for (const net::Address& address : addresses) {
    const int family = address.host == "::1" ? AF_INET6 : AF_INET;
    const int inside = process();
    Result<Fd> socket = from_errno(ESRCH, "enter a pod");
    if (inside >= 0) {
      socket = in_network(inside, [family]() -> Result<Fd> {
        Fd made(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
        if (!made) return os_fail("create a socket");
        return made;
      });
    }
    if (socket.failed_with(Code::kNotFound))
      co_return fail(Code::kNotFound, "the pod is not running");
    if (!socket && family == AF_INET6) continue;  // The kernel may have none.
    if (!socket) co_return socket.error();
    auto stream = co_await net::connect(loop, std::move(*socket), address);
    if (stream || (family == AF_INET && !stream.failed_with(Code::kRefused))) co_return stream;
  }
  co_return from_errno(ECONNREFUSED, fmt::format("connect to port {} of the pod", port));
}

Task<Result<>> perform(Executor& executor, Subject& subject, JsonView action) {
  if (action["sleep"].present()) {
    co_await sleep_for(executor, 1s * probe_setting(action["sleep"], "seconds", 0));
    co_return Result<>();
  }
  if (const JsonView command = action["exec"]["command"]; !command.items().empty()) {
    CO_TRY_ASSIGN(const Outcome outcome, co_await subject.exec(command.strings()));
    if (outcome.status == 0) co_return Result<>();
    co_return fail(Code::kUnavailable, "exit status {}: {}", outcome.status,
                   quote(trim(outcome.output)));
  }
  const JsonView get = action["httpGet"];
  CO_TRY_ASSIGN(const uint16_t port,
                port_of((get.present() ? get : action["tcpSocket"])["port"], subject.spec()));
  CO_TRY_ASSIGN(const net::StreamPtr stream, co_await subject.dial(port));
  if (!get.present()) co_return Result<>();
  co_return co_await get_status(*stream, get);
}

Task<Result<>> next_verdict(Executor& executor, Subject& subject, JsonView probe,
                            std::optional<bool> now) {
  const Duration period = 1s * probe_setting(probe, "periodSeconds", 10);
  const Duration timeout = 1s * probe_setting(probe, "timeoutSeconds", 1);
  const Duration delay = now ? period : 1s * probe_setting(probe, "initialDelaySeconds", 0);
  co_await sleep_for(executor, delay);

  Duration eager_pause = now ? period : 20ms;
  Time failure_counts_from = executor.now();
  int64_t successes = 0;
  int64_t failures = 0;
  for (;;) {
    co_await subject.thawed();
    const int64_t freezes = subject.freezes();
    const Result<> outcome =
        co_await with_timeout(executor, timeout, "probe", perform(executor, subject, probe));
    if (!outcome && subject.freezes() != freezes) continue;  // It had no chance to answer.
    successes = outcome ? successes + 1 : 0;
    if (outcome) failures = 0;
    // The early tries of a slow starter do not use up its threshold.
    if (!outcome && (now || executor.now() >= failure_counts_from)) {
      ++failures;
      failure_counts_from = executor.now() + period;
    }
    if (now != true && successes >= probe_setting(probe, "successThreshold", 1)) co_return outcome;
    if (now != false && failures >= probe_setting(probe, "failureThreshold", 3)) co_return outcome;
    const Duration pause = outcome ? period : eager_pause;
    eager_pause = std::min(period, eager_pause * 3 / 2);
    co_await sleep_for(executor, pause);
  }
}

}  // namespace sandbar::node

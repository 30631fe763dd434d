#include "node/launcher/wire.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace sandbar::node::wire {
namespace {

constexpr size_t kMostFds = 3;
constexpr size_t kMostText = 2048;

struct Ancillary {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostFds * sizeof(int))> bytes{};
};

struct Answer {
  bool failed = false;
  Code code = Code::kInternal;
  Outcome outcome;
  auto fields() { return std::tie(failed, code, outcome); }
};

}  // namespace

Result<std::pair<Fd, Fd>> socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return os_fail("create a socket pair");
  }
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

Result<> send(int socket, std::string bytes, const std::vector<int>& fds) {
  iovec data{bytes.data(), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  Ancillary ancillary;
  if (!fds.empty()) {
    const size_t size = std::min(fds.size(), kMostFds) * sizeof(int);
    message.msg_control = ancillary.bytes.data();
    message.msg_controllen = CMSG_SPACE(size);
    auto* rights = static_cast<cmsghdr*>(message.msg_control);
    rights->cmsg_len = CMSG_LEN(size);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), fds.data(), size);
  }
  if (::sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0) return {};
  return os_fail("write to the launcher");
}

Result<Packet> receive(int socket) {
  Packet packet{std::string(2 * kMostText, '\0')};
  iovec data{packet.bytes.data(), packet.bytes.size()};
  Ancillary ancillary;
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = ancillary.bytes.data(),
                 .msg_controllen = ancillary.bytes.size()};
  const ssize_t size = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (size < 0) return os_fail("read from the launcher");
  packet.bytes.resize(size);
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
      packet.fds.emplace_back(fd);
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) return from_errno(EMFILE, "receive a descriptor");
  return packet;
}

void send_reply(int socket, const Result<Outcome>& outcome, int fd) {
  Answer answer = outcome ? Answer{.outcome = *outcome}
                          : Answer{true, outcome.error().code, {0, outcome.error().message}};
  answer.outcome.output.resize(std::min(answer.outcome.output.size(), kMostText));
  (void)send(socket, encode(std::move(answer)), fd < 0 ? std::vector<int>() : std::vector{fd});
}

Result<Reply> reply_of(Packet packet) {
  if (packet.bytes.empty()) return Reply{};
  TRY_ASSIGN(Answer answer, decode<Answer>(packet.bytes));
  if (answer.failed) return Error{answer.code, std::move(answer.outcome.output)};
  return Reply{std::move(answer.outcome), packet.fds.empty() ? Fd() : std::move(packet.fds[0]),
               true};
}

}  // namespace sandbar::node::wire

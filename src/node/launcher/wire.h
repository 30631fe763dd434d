#pragma once

#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/file.h"
#include "node/launcher/requests.h"

// How requests and replies travel between a server and its launcher.
namespace sandbar::node::wire {

// The descriptors that a launcher starts with.
inline constexpr int kControlFd = 3;
inline constexpr int kRouterFd = 4;
inline constexpr int kAgentFd = 5;
// Locked until the launcher takes no more requests, and all that it began can be found.
inline constexpr int kWorkLockFd = 6;
// Shared by all launchers of the data folder for as long as they live.
inline constexpr int kLifeLockFd = 7;
// What it is executed from.
inline constexpr int kProgramFd = 8;

// A request is one of these bytes, with a socket for the reply, a file with the encoded request,
// and the descriptor that it acts on, if any.
enum class Verb : char { kHome = 'h', kRun = 'r', kExec = 'e', kCheckCriu = 'c', kDump = 'd' };

template <class T>
void put(std::string& bytes, T& value) {
  if constexpr (std::is_scalar_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](auto&... field) { (put(bytes, field), ...); }, value.fields());
  } else {
    size_t size = value.size();
    put(bytes, size);
    for (auto& item : value) put(bytes, item);
  }
}

template <class T>
bool take(std::string_view& bytes, T& value) {
  if constexpr (std::is_scalar_v<T>) {
    if (bytes.size() < sizeof value) return false;
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    bytes.remove_prefix(sizeof value);
    return true;
  } else if constexpr (requires { value.fields(); }) {
    return std::apply([&](auto&... field) { return (take(bytes, field) && ...); }, value.fields());
  } else {
    size_t size = 0;
    if (!take(bytes, size) || size > bytes.size()) return false;
    value.resize(size);
    for (auto& item : value) {
      if (!take(bytes, item)) return false;
    }
    return true;
  }
}

template <class T>
std::string encode(T value) {
  std::string bytes;
  put(bytes, value);
  return bytes;
}

template <class T>
Result<T> decode(std::string_view bytes) {
  T value;
  if (take(bytes, value) && bytes.empty()) return value;
  return fail(Code::kInternal, "a message of the launcher is malformed");
}

struct Packet {
  std::string bytes;  // Empty once the other end has closed.
  std::vector<Fd> fds;
};

Result<std::pair<Fd, Fd>> socket_pair();
// Neither waits: where they would have to, os_error is EAGAIN.
Result<> send(int socket, std::string bytes, const std::vector<int>& fds = {});
Result<Packet> receive(int socket);

struct Reply {
  Outcome outcome;
  Fd fd;
  bool answered = false;
};

// An asker that has gone is not an error.
void send_reply(int socket, const Result<Outcome>& outcome, int fd = -1);
// A socket that closed with nothing said gives an empty reply: that is how exec reports success.
Result<Reply> reply_of(Packet packet);

}  // namespace sandbar::node::wire

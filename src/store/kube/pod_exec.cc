#include "store/kube/pod_exec.h"

#include <array>
#include <optional>

#include "store/kube/kube_store.h"

namespace sandbar::kube {
namespace {

constexpr size_t kMostExecBytes = size_t{256} << 10U;
constexpr char kOutcomeChannel = 3;

// Takes the first WebSocket frame off `bytes`, if it is whole, and gives its payload. A server
// masks none, and this one sends each message as one frame.
std::optional<std::string> take_frame(std::string& bytes) {
  if (bytes.size() < 2) return std::nullopt;
  size_t length = static_cast<unsigned char>(bytes[1]) & 0x7FU;
  size_t head = 2;
  if (length >= 126) {
    head += length == 126 ? 2 : 8;
    length = 0;
    for (const unsigned char byte : bytes.substr(2, head - 2)) length = length << 8U | byte;
  }
  if (bytes.size() < head || bytes.size() - head < length) return std::nullopt;
  const bool is_data = (static_cast<unsigned char>(bytes[0]) & 0x08U) == 0;
  std::string payload = bytes.substr(head, is_data ? length : 0);
  bytes.erase(0, head + length);
  return payload;
}

}  // namespace

Task<Result<>> exec_in_pod(Client& client, Key pod, std::string container,
                           std::vector<std::string> command) {
  Request request{.verb = "exec", .resource = "pods"};
  request.target = fmt::format("{}/exec?stderr=true&container={}", path_of(kinds::pod(), pod),
                               net::percent_encode(container));
  for (const std::string& word : command) request.target += "&command=" + net::percent_encode(word);
  request.headers.add("Accept", "*/*");
  request.headers.add("Connection", "Upgrade");
  request.headers.add("Upgrade", "websocket");
  request.headers.add("Sec-WebSocket-Version", "13");
  // It guards against caches that replay a handshake, and none can stand within TLS.
  request.headers.add("Sec-WebSocket-Key", "c2FuZGJhci1wb2QtZXhlYw==");
  request.headers.add("Sec-WebSocket-Protocol", "v4.channel.k8s.io");
  OpenCall open;
  const Reply reply = co_await client.open(std::move(request), open);
  CO_TRY(reply.body);
  if (reply.status != 101) co_return fail(Code::kUnavailable, "exec was answered {}", reply.status);

  std::string pending;
  std::array<char, 4096> buffer{};
  for (size_t total = 0; total < kMostExecBytes;) {
    CO_TRY_ASSIGN(const size_t count, co_await open.call->upgraded().read(buffer));
    if (count == 0) co_return fail(Code::kUnavailable, "the command's outcome never came");
    total += count;
    pending.append(buffer.data(), count);
    while (const auto message = take_frame(pending)) {
      if (message->size() < 2 || message->front() != kOutcomeChannel) continue;
      CO_TRY_ASSIGN(const Json outcome, parse_json(message->substr(1)));
      if (JsonView(outcome)["status"].text() == "Success") co_return Result<>();
      co_return fail(Code::kInternal, "{}", quote(JsonView(outcome)["message"].text()));
    }
  }
  co_return fail(Code::kTooLarge, "the command wrote more than {} KiB", kMostExecBytes >> 10U);
}

}  // namespace sandbar::kube

#include "gateway/destination.h"

#include <algorithm>

#include "base/envd.h"

namespace sandbar::gateway {
namespace {

constexpr std::string_view kSandboxPortHeader = "E2b-Sandbox-Port";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Narrow enough that a server's own name, such as 10-0-0-1.example.com, is not taken for one.
bool looks_like_sandbox_id(std::string_view id) {
  const auto plain = [](char c) { return is_digit(c) || (c >= 'a' && c <= 'z'); };
  if (id.find("--") != std::string_view::npos) return true;
  // An operator's prefix may hold dashes. What follows it is at least as long as OpenKruise's.
  constexpr size_t kShortestAfterPrefix = 13;
  const std::string_view last = id.substr(id.rfind('-') + 1);
  return !last.empty() && std::ranges::all_of(last, plain) &&
         (last.size() == id.size() || last.size() >= kShortestAfterPrefix);
}

Result<Destination> checked_destination(std::string_view id, std::string_view port,
                                        std::string target) {
  if (id.empty()) return fail(Code::kInvalid, "the sandbox id is empty");
  const uint16_t number = parse_number<uint16_t>(port).value_or(0);
  if (number == 0) {
    return fail(Code::kInvalid, "the sandbox port {} is not a number from 1 to 65535", quote(port));
  }
  return Destination{std::string(id), number, std::move(target)};
}

std::optional<Result<Destination>> from_host(const net::RequestHead& request) {
  const std::string_view given = request.headers.get("Host");
  if (given.empty() || !is_digit(given.front())) return std::nullopt;
  const std::string host = to_lower(given);
  const auto [label, domain] = cut(host, '.');
  const auto [port, id] = cut(label, '-');
  if (domain.empty() || port.empty() || !std::ranges::all_of(port, is_digit) ||
      !looks_like_sandbox_id(id)) {
    return std::nullopt;
  }
  return checked_destination(id, port, request.target);
}

std::optional<Result<Destination>> from_path(const net::RequestHead& request) {
  const std::string_view path = request.path();
  const auto [id, after_id] = cut(path.substr(kPathPrefix.size()), '/');
  if (id == "api") return std::nullopt;
  const auto [port, rest] = cut(after_id, '/');
  const std::string_view query = std::string_view(request.target).substr(path.size());
  return checked_destination(id, port, fmt::format("/{}{}", rest, query));
}

}  // namespace

std::optional<Result<Destination>> destination_of(const net::RequestHead& request) {
  if (auto by_host = from_host(request)) return by_host;
  if (request.path().starts_with(kPathPrefix)) return from_path(request);
  if (request.headers.has(kSandboxIdHeader)) {
    const std::string port = request.headers.has(kSandboxPortHeader)
                                 ? std::string(request.headers.get(kSandboxPortHeader))
                                 : std::to_string(envd::kPort);
    return checked_destination(request.headers.get(kSandboxIdHeader), port, request.target);
  }
  if (request.path() == "/files") return Destination{"", envd::kPort, request.target};
  return std::nullopt;
}

bool is_for_sandboxes_host(const net::RequestHead& request) {
  return from_host(request).has_value();
}

bool is_agent_init(std::string_view target) {
  const std::string_view raw = cut(cut(target, '?').first, '#').first;
  const Result<std::string> decoded = net::percent_decode(raw, false);
  // The agent has no route with a file's name in its path, so any such segment may be refused.
  return std::ranges::any_of(
      split(decoded ? std::string_view(*decoded) : raw, '/'),
      [](std::string_view segment) { return equal_ignoring_case(segment, "init"); });
}

}  // namespace sandbar::gateway

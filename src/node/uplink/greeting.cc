#include "node/uplink/greeting.h"

#include <vector>

#include "base/text.h"
#include "node/uplink/bytes.h"

namespace sandbar::node::uplink {
namespace {

constexpr uint32_t kHandshakeRecord = 22;
constexpr uint32_t kClientHello = 1;
constexpr uint32_t kServerNameExtension = 0;

// Of two names, the server might heed the one that was not judged.
std::string only_host(const std::vector<std::string_view>& names) {
  if (names.size() != 1) return {};
  return to_lower(names[0].substr(0, names[0].size() - (names[0].ends_with('.') ? 1 : 0)));
}

std::string host_in_hello(std::string_view hello) {
  ByteReader reader(hello);
  reader.take(34);    // The version, and the random bytes.
  reader.counted(1);  // The session.
  reader.counted(2);  // Ciphers.
  reader.counted(1);  // Compression.
  std::vector<std::string_view> names;
  for (ByteReader extensions(reader.counted(2)); !extensions.rest().empty();) {
    const uint32_t type = extensions.number(2);
    ByteReader body(extensions.counted(2));
    if (type != kServerNameExtension) continue;
    for (ByteReader list(body.counted(2)); !list.rest().empty();) {
      list.take(1);
      names.push_back(list.counted(2));
    }
  }
  return only_host(names);
}

// A hello may be cut into any number of records.
std::optional<std::string> host_in_records(std::string_view bytes) {
  std::string handshake;
  for (ByteReader records(bytes); !records.rest().empty();) {
    if (records.number(1) != kHandshakeRecord) return "";
    records.take(2);
    handshake += records.counted(2);
    ByteReader message(handshake);
    const uint32_t type = message.number(1);
    const std::string_view hello = message.counted(3);
    if (!message.overrun()) return type == kClientHello ? host_in_hello(hello) : "";
  }
  return std::nullopt;
}

std::optional<std::string> host_in_request(std::string_view bytes) {
  const size_t line_end = bytes.find("\r\n");
  if (line_end == std::string_view::npos) return std::nullopt;
  // A request for a proxy has another host in its target.
  const auto words = split(bytes.substr(0, line_end), ' ');
  if (words.size() != 3 || !(words[1].starts_with('/') || words[1] == "*")) return "";
  const size_t head_end = bytes.find("\r\n\r\n");
  if (head_end == std::string_view::npos) return std::nullopt;
  std::vector<std::string_view> names;
  for (const std::string_view line : split(bytes.substr(0, head_end), '\n')) {
    const auto [name, value] = cut(line, ':');
    if (equal_ignoring_case(trim(name), "host")) names.push_back(trim(cut(value, ':').first));
  }
  return only_host(names);
}

}  // namespace

std::optional<std::string> host_greeted_in(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  const bool tls = static_cast<unsigned char>(bytes[0]) == kHandshakeRecord;
  std::optional<std::string> host = tls ? host_in_records(bytes) : host_in_request(bytes);
  if (!host && bytes.size() >= kMostGreetingBytes) return "";
  return host;
}

}  // namespace sandbar::node::uplink

#include "node/uplink/dns.h"

#include <algorithm>

#include "base/text.h"
#include "node/uplink/bytes.h"
#include "plan/egress.h"

namespace sandbar::node::uplink {
namespace {

constexpr size_t kDnsHeaderBytes = 12;
constexpr uint32_t kIsReply = 0x8000;
constexpr uint32_t kOpcodeBits = 0x7800;
constexpr uint32_t kTruncated = 0x0200;
constexpr uint32_t kWantsRecursion = 0x0100;
constexpr uint32_t kHasRecursion = 0x0080;
constexpr uint32_t kInternetClass = 1;
constexpr uint32_t kOptionsRecord = 41;
constexpr uint32_t kPointerBits = 0xc0;
constexpr size_t kMostNameServers = 3;

uint32_t flags_of(std::string_view message) { return ByteReader(message.substr(2)).number(2); }

// Empty if a label holds a dot, which would make it read as another name.
std::string read_name(ByteReader& reader) {
  std::string name;
  for (auto label = reader.counted(1); !label.empty(); label = reader.counted(1)) {
    if (label.find('.') != std::string_view::npos) return {};
    name.append(name.empty() ? "" : ".").append(label);
  }
  return name;
}

void skip_name(ByteReader& reader) {
  uint32_t size = reader.number(1);
  for (; size != 0 && (size & kPointerBits) == 0; size = reader.number(1)) reader.take(size);
  if (size != 0) reader.take(1);
}

std::string bare_reply(const Query& query, uint32_t flags) {
  std::string reply = query.head;
  overwrite_16(reply, 2, kIsReply | kWantsRecursion | kHasRecursion | flags);
  overwrite_16(reply, 10, 0);
  return reply;
}

}  // namespace

std::optional<Query> read_query(std::string_view bytes) {
  ByteReader reader(bytes);
  reader.take(2);
  const bool plain = (reader.number(2) & (kIsReply | kOpcodeBits)) == 0 && reader.number(2) == 1 &&
                     reader.number(4) == 0;
  if (!plain) return std::nullopt;
  const bool has_more = reader.number(2) != 0;
  Query query{.question = {.name = to_lower(read_name(reader))}};
  query.question.type = reader.number(2);
  if (reader.number(2) != kInternetClass || !plan::is_host_name(query.question.name)) {
    return std::nullopt;
  }
  query.head = bytes.substr(0, bytes.size() - reader.rest().size());
  if (has_more && reader.number(3) == kOptionsRecord) {
    query.most_reply = std::clamp<size_t>(reader.number(2), query.most_reply, 4096);
  }
  return query;
}

std::string make_query(uint16_t id, const Question& question) {
  std::string query;
  for (const uint32_t field : {uint32_t{id}, kWantsRecursion, 1U, 0U, 0U, 0U}) {
    append_number(query, 2, field);
  }
  for (const std::string_view label : split(question.name, '.')) {
    append_number(query, 1, label.size());
    query += label;
  }
  append_number(query, 1, 0);
  append_number(query, 2, question.type);
  append_number(query, 2, kInternetClass);
  return query;
}

bool is_reply_to(std::string_view query, std::string_view reply) {
  return reply.size() >= query.size() && reply.substr(0, 2) == query.substr(0, 2) &&
         (flags_of(reply) & kIsReply) != 0 && reply.substr(4, 2) == query.substr(4, 2) &&
         equal_ignoring_case(reply.substr(kDnsHeaderBytes, query.size() - kDnsHeaderBytes),
                             query.substr(kDnsHeaderBytes));
}

bool is_truncated(std::string_view reply) { return (flags_of(reply) & kTruncated) != 0; }

bool is_conclusive(std::string_view reply) {
  const auto code = static_cast<ReplyCode>(flags_of(reply) & 15U);
  return code == ReplyCode::kNoError || code == ReplyCode::kNoName;
}

std::vector<plan::Ipv4> addresses_in(std::string_view reply) {
  ByteReader reader(reply);
  reader.take(6);
  uint32_t answers = reader.number(2);
  reader.take(4);
  skip_name(reader);
  reader.take(4);
  std::vector<plan::Ipv4> addresses;
  for (; answers > 0 && !reader.overrun(); --answers) {
    skip_name(reader);
    const uint32_t type = reader.number(2);
    reader.take(6);  // Its class, and its time to live.
    const std::string_view data = reader.counted(2);
    if (type == kAddressRecord && data.size() == 4) addresses.push_back(ByteReader(data).number(4));
  }
  return addresses;
}

std::string relay_reply(const Query& query, std::string reply, size_t most) {
  if (reply.size() > most) return bare_reply(query, kTruncated);
  // The question has the same length in both, so pointers into it stay good.
  reply.replace(0, 2, query.head, 0, 2);
  reply.replace(kDnsHeaderBytes, query.head.size() - kDnsHeaderBytes, query.head, kDnsHeaderBytes);
  return reply;
}

std::string empty_reply(const Query& query, ReplyCode code) {
  return bare_reply(query, static_cast<uint32_t>(code));
}

std::vector<std::string> name_servers_in(std::string_view resolv_conf) {
  constexpr std::string_view kKeyword = "nameserver";
  std::vector<std::string> servers;
  for (const std::string_view line : split(resolv_conf, '\n')) {
    if (!line.starts_with(kKeyword) || servers.size() == kMostNameServers) continue;
    const std::string_view rest = trim(line.substr(kKeyword.size()));
    if (!rest.empty()) servers.emplace_back(rest.substr(0, rest.find_first_of(" \t#;")));
  }
  if (servers.empty()) servers.emplace_back("127.0.0.1");
  return servers;
}

}  // namespace sandbar::node::uplink

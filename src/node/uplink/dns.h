#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/address_set.h"

// As much of DNS's messages as a forwarder needs.
namespace sandbar::node::uplink {

inline constexpr uint16_t kAddressRecord = 1;

struct Question {
  std::string name;  // In lower case, with no final dot.
  uint16_t type = kAddressRecord;
  bool operator==(const Question&) const = default;
};

struct Query {
  Question question;
  std::string head;         // Its header and question, as they were sent.
  size_t most_reply = 512;  // Over UDP.
};

// Nothing unless it is one question, about a host name in the internet's class.
std::optional<Query> read_query(std::string_view bytes);
// A query that holds the question and no other byte of a sandbox's choosing.
std::string make_query(uint16_t id, const Question& question);

enum class ReplyCode : uint8_t { kNoError = 0, kServerFailure = 2, kNoName = 3, kRefused = 5 };

// Whether `reply` is to that very query of ours. The next three take only such a reply.
bool is_reply_to(std::string_view query, std::string_view reply);
bool is_truncated(std::string_view reply);
// Whether its server knew, if only that there is no such name.
bool is_conclusive(std::string_view reply);
std::vector<plan::Ipv4> addresses_in(std::string_view reply);

// Makes it the reply to `query`, or if that exceeds `most` bytes, a request to ask over TCP.
std::string relay_reply(const Query& query, std::string reply, size_t most);
std::string empty_reply(const Query& query, ReplyCode code);

// Those of a resolv.conf that the C library would use.
std::vector<std::string> name_servers_in(std::string_view resolv_conf);

}  // namespace sandbar::node::uplink

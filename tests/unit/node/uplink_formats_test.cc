#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "node/uplink/bytes.h"
#include "node/uplink/dns.h"
#include "node/uplink/greeting.h"
#include "node/uplink/packet.h"

namespace sandbar::node::uplink {
namespace {

using namespace std::string_literals;

std::string counted(size_t width, std::string_view bytes) {
  std::string field;
  append_number(field, width, bytes.size());
  return field.append(bytes);
}

std::string client_hello(const std::vector<std::string>& names, size_t record_size) {
  std::string extensions = "\0\x15"s + counted(2, std::string(300, '\0'));
  for (const std::string& name : names) {
    extensions += "\0\0"s + counted(2, counted(2, "\0"s + counted(2, name)));
  }
  const std::string body = std::string(34, 'r') + counted(1, "session") + counted(2, "cc") +
                           counted(1, "\0"s) + counted(2, extensions);
  const std::string handshake = "\1" + counted(3, body);
  std::string records;
  for (size_t at = 0; at < handshake.size(); at += record_size) {
    records += "\x16\3\1" + counted(2, handshake.substr(at, record_size));
  }
  return records;
}

// A few bytes changed, and cut anywhere.
std::string damaged(std::string bytes) {
  const auto place = [&] {
    return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, bytes.size()));
  };
  for (int count = *rc::gen::inRange(0, 4); count > 0; --count) {
    bytes[place()] = *rc::gen::arbitrary<char>();
  }
  return *rc::gen::arbitrary<bool>() ? bytes : bytes.substr(0, place());
}

RC_GTEST_PROP(Greeting, AHelloIsReadHoweverItIsCut, ()) {
  const std::string hello = client_hello({"A.test"}, *rc::gen::inRange<size_t>(1, 500));
  RC_ASSERT(host_greeted_in(hello) == "a.test");
  RC_ASSERT(!host_greeted_in(hello.substr(0, *rc::gen::inRange<size_t>(0, hello.size()))));
  RC_ASSERT(host_greeted_in(damaged(hello)).value_or("").size() < hello.size());
}

TEST(Greeting, NamesOneHostOrNone) {
  EXPECT_EQ(host_greeted_in("GET / HTTP/1.1\r\nhOsT: A.test.:80\r\n\r\nHost: b.test"), "a.test");
  EXPECT_EQ(host_greeted_in("GET / HTTP/1.1\r\nHost: a.test\r\n"), std::nullopt);
  for (const std::string& bytes :
       {client_hello({}, 999), client_hello({"a.test", "b.test"}, 999), "SSH-2.0-client\r\n"s,
        "GET / HTTP/1.1\r\nHost: a.test\r\nHost : b.test\r\n\r\n"s,
        "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n"s,
        "CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n"s,
        std::string(kMostGreetingBytes, 'x')}) {
    EXPECT_EQ(host_greeted_in(bytes), "") << bytes.substr(0, 80);
  }
}

TEST(Dns, OnlyTheQuestionIsForwarded) {
  std::string sent = make_query(7, {"Secret.A.test", 28});
  overwrite_16(sent, 10, 1);
  const Query query = read_query(sent + "\0\0\x29\x04\xd0\0\0\0\0\0\6hidden"s).value();
  EXPECT_EQ(query.most_reply, 1232U);
  const std::string forwarded = make_query(9, query.question);
  EXPECT_EQ(forwarded, make_query(9, {"secret.a.test", 28}));

  std::string reply = forwarded + "\xc0\x0c\0\5\0\1\0\0\0\0\0\2\xc0\x13"s +
                      "\xc0\x13\0\1\0\1\0\0\0\0\0\4\xcb\0\x71\x01"s;
  overwrite_16(reply, 2, 0x8180);
  overwrite_16(reply, 6, 2);
  EXPECT_TRUE(is_reply_to(forwarded, reply) && is_conclusive(reply));
  EXPECT_FALSE(is_reply_to(make_query(8, query.question), reply));
  EXPECT_EQ(addresses_in(reply), std::vector{plan::parse_ipv4("203.0.113.1").value()});
  EXPECT_TRUE(is_reply_to(sent, relay_reply(query, reply, 512)));
  EXPECT_NE(relay_reply(query, reply, 512).find("Secret"), std::string::npos);
  EXPECT_TRUE(is_truncated(relay_reply(query, reply, 40)));
}

TEST(Dns, ALabelCannotPassForTwo) {
  std::string query = make_query(7, {"x-a.test"});
  query[query.find('-')] = '.';
  EXPECT_FALSE(read_query(query));
}

RC_GTEST_PROP(Dns, WhatIsForwardedAsksWhatWasJudged, ()) {
  const std::string bytes = damaged(make_query(7, {"www.a.test"}));
  RC_ASSERT(addresses_in(bytes).empty());
  if (const auto query = read_query(bytes)) {
    RC_ASSERT(read_query(make_query(1, query->question)).value().question == query->question);
    RC_ASSERT(is_reply_to(query->head, empty_reply(*query, ReplyCode::kRefused)));
  }
}

TEST(Dns, ReadsResolvConf) {
  EXPECT_EQ(name_servers_in("# nameserver x\nnameserver\t192.0.2.1 # a\nsearch b\nnameserver ::1"),
            (std::vector<std::string>{"192.0.2.1", "::1"}));
  EXPECT_EQ(name_servers_in(""), std::vector<std::string>{"127.0.0.1"});
}

RC_GTEST_PROP(Packet, ADatagramReadsBackAndDamageIsHarmless, (const std::string& payload)) {
  const std::string bytes = datagram_for({Protocol::kUdp, 1, 2, 3, 4}, payload);
  const Packet packet = read_packet(bytes).value();
  RC_ASSERT((packet.ends == Ends{Protocol::kUdp, 3, 4, 1, 2}) && packet.payload == payload);
  std::string other = bytes;
  other[9] = *rc::gen::element<char>(1, 6, 17);
  other = damaged(other);
  if (const auto read = read_packet(other)) {
    RC_ASSERT(checksum_of(refusal_of(*read).substr(0, 20)) == 0);
    RC_ASSERT(checksum_of(no_route_for(*read).substr(20)) == 0);
  }
}

}  // namespace
}  // namespace sandbar::node::uplink

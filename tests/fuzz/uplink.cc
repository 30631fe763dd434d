// What a sandbox sends on its way out, which the host reads.
#include "node/uplink/dns.h"
#include "node/uplink/greeting.h"
#include "node/uplink/packet.h"
#include "target.h"

namespace sandbar::fuzz {
namespace {

namespace uplink = node::uplink;

void fuzz_packets(std::string_view input) {
  constexpr size_t kIpHeaderBytes = 20;
  const auto packet = uplink::read_packet(input);
  if (!packet) return;
  for (const std::string& answer : {uplink::refusal_of(*packet), uplink::no_route_for(*packet)}) {
    require(uplink::checksum_of(answer.substr(0, kIpHeaderBytes)) == 0, "an answer is a packet");
  }
}

// The input is a query, and then the reply to it.
void fuzz_dns(std::string_view input) {
  const auto query = uplink::read_query(input.substr(0, input.find("||")));
  if (!query) return;
  const std::string sent = uplink::make_query(1, query->question);
  const auto again = uplink::read_query(sent);
  require(again && again->question == query->question, "the question that is judged is asked");
  const std::string_view reply = input.substr(std::min(input.find("||") + 2, input.size()));
  if (!uplink::is_reply_to(sent, reply)) return;
  std::ignore = uplink::addresses_in(reply);
  require(uplink::relay_reply(*query, std::string(reply), 512).size() <= 512, "a reply fits");
}

void fuzz_greetings(std::string_view input) {
  const auto early = uplink::host_greeted_in(input.substr(0, input.size() * 3 / 4));
  require(!early || early->empty() || early == uplink::host_greeted_in(input),
          "later bytes name no other host");
}

}  // namespace

std::vector<Target> uplink_targets() {
  using namespace std::string_literals;
  const std::string query = uplink::make_query(1, {"example.test"});
  std::string reply = uplink::empty_reply(*uplink::read_query(query), uplink::ReplyCode::kNoError);
  reply[7] = 1;  // The count of answers.
  reply += "\xc0\x0c\0\1\0\1\0\0\0\1\0\4\xc0\0\2\1"s;
  const std::string client_hello = "\x16\3\1\0\x39\1\0\0\x35\3\3"s + std::string(32, 'r') +
                                   "\0\0\2\x13\1\1\0\0\x0a\0\0\0\6\0\4\0\0\1a"s;
  return {{"packets",
           fuzz_packets,
           {uplink::datagram_for({uplink::Protocol::kUdp, 1, 2, 3, 4}, "payload"),
            uplink::datagram_for({uplink::Protocol::kIcmp, 1, 2, 3, 4}, "\x08\0\0\0\0\1\0\1"s)}},
          {"dns", fuzz_dns, {query + "||" + reply}},
          {"greetings", fuzz_greetings, {"GET / HTTP/1.1\r\nHost: a:80\r\n\r\n", client_hello}}};
}

}  // namespace sandbar::fuzz

#include "plan/egress.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "plan/network_policy.h"
#include "support/helpers.h"

namespace sandbar::plan {
namespace {

Ipv4 ipv4(std::string_view text) { return parse_ipv4(text).value(); }
EgressRules egress_rules(std::string_view text) { return read_egress_rules(json(text)).value(); }

// Near the ends of ranges that matter, where mistakes are.
Ipv4 some_address() {
  const auto near = *rc::gen::element<std::string_view>(
      "0.0.0.0", "8.8.8.8", "10.0.0.0", "11.0.0.0", "127.0.0.1", "169.254.169.254", "172.32.0.0",
      "192.168.0.0", "203.0.113.0", "224.0.0.0");
  return ipv4(near) + *rc::gen::resize(100, rc::gen::inRange<Ipv4>(0, 9)) - 4;
}

std::vector<std::string> some_blocks() {
  std::vector<std::string> blocks(*rc::gen::resize(100, rc::gen::inRange<size_t>(0, 5)));
  for (std::string& block : blocks) {
    block =
        fmt::format("{}/{}", format_ipv4(some_address()), *rc::gen::element(0, 1, 8, 30, 31, 32));
  }
  return blocks;
}

bool is_listed(const std::vector<std::string>& blocks, Ipv4 address) {
  return std::ranges::any_of(blocks, [address](const std::string& block) {
    const AddressRange range = parse_range(block).value();
    return range.first <= address && address <= range.last;
  });
}

EgressRules rules_with(const std::vector<std::string>& allowed,
                       const std::vector<std::string>& denied) {
  const Json fields = JsonObject{{"allowOut", json_of(allowed)}, {"denyOut", json_of(denied)}};
  return read_egress_rules(fields).value();
}

EgressSite some_site() {
  EgressSite site;
  for (const std::string& block : some_blocks()) std::ignore = site.open(block);
  if (*rc::gen::arbitrary<bool>()) site.close(format_ipv4(some_address())).value();
  return site;
}

TEST(EgressPlan, OnlyPublicAddressesAreOpenWhateverAnOwnerAllows) {
  const EgressRules greedy =
      egress_rules(R"({"allowOut": ["0.0.0.0/0", "*"], "denyOut": ["0.0.0.0/0"]})");
  for (const char* address :
       {"0.0.0.0", "10.231.1.1", "100.64.0.1", "100.100.100.200", "127.0.0.53", "168.63.129.16",
        "169.254.169.254", "172.31.255.255", "192.168.0.1", "224.0.0.251", "255.255.255.255"}) {
    EXPECT_EQ(judge({}, greedy, {ipv4(address), 80, true, false, "a.test"}), Verdict::kRefuse)
        << address;
  }
  for (const char* address : {"1.1.1.1", "9.255.255.255", "172.32.0.0", "223.255.255.255"}) {
    EXPECT_EQ(judge({}, {}, {ipv4(address)}), Verdict::kPass) << address;
    EXPECT_EQ(judge({}, greedy, {.address = ipv4(address), .on_host = true}), Verdict::kRefuse);
  }
}

TEST(EgressPlan, AnOperatorOpensOnlyPrivateRanges) {
  EgressSite site;
  for (const char* range : {"169.254.169.254", "127.0.0.1", "0.0.0.0/0", "10.0.0.0/7", "mirror"}) {
    EXPECT_TRUE(fails(site.open(range), Code::kInvalid, range));
  }
  ASSERT_TRUE(succeeds(site.open("100.64.0.0/10")));
  ASSERT_TRUE(succeeds(site.close("100.64.0.9")));
  EXPECT_TRUE(site.permits(ipv4("100.64.0.8")));
  EXPECT_FALSE(site.permits(ipv4("100.64.0.9")));
  EXPECT_FALSE(site.permits(ipv4("100.100.100.200")));
  ASSERT_TRUE(succeeds(site.close("0.0.0.0/0")));
  EXPECT_FALSE(may_resolve(site, {}, "a.test"));
}

TEST(EgressPlan, ADomainOpensWebPortsAndDnsForItsNames) {
  const EgressRules rules = egress_rules(
      R"({"allowOut": ["A.test.", "*.b.test"], "allow_internet_access": false,
          "dnsServers": ["203.0.113.53"]})");
  const Ipv4 web = ipv4("203.0.113.1");
  for (const auto& [name, allowed] : std::map<std::string, bool>{{"a.test", true},
                                                                 {"x.y.B.test", true},
                                                                 {"x.a.test", false},
                                                                 {"b.test", false},
                                                                 {".b.test", false},
                                                                 {"xb.test", false},
                                                                 {"c.test/.b.test", false},
                                                                 {"a.test.c.test", false}}) {
    EXPECT_EQ(judge({}, rules, {web, 443, true, false, name}) == Verdict::kPass, allowed) << name;
    EXPECT_EQ(may_resolve({}, rules, name), allowed) << name;
  }
  EXPECT_EQ(judge({}, rules, {web, 80, true}), Verdict::kAskName);
  EXPECT_EQ(judge({}, rules, {web, 22, true, false, "a.test"}), Verdict::kRefuse);
  EXPECT_EQ(judge({}, rules, {web, 443, false}), Verdict::kRefuse);
  EXPECT_EQ(judge({}, rules, {ipv4("203.0.113.53"), 53}), Verdict::kPass);
}

TEST(EgressPlan, DnsClosesWithTheLastAddress) {
  EXPECT_TRUE(may_resolve({}, rules_with({}, {"0.0.0.0/1"}), "a.test"));
  EXPECT_FALSE(may_resolve({}, rules_with({"1.1.1.1"}, {"0.0.0.0/1", "128.0.0.0/1"}), "a.test"));
  EXPECT_TRUE(may_resolve({}, rules_with({"8.8.8.8"}, {"0.0.0.0/0"}), "a.test"));
}

TEST(EgressPlan, NamesABadEntry) {
  for (const auto& [fields, fragment] : StringMap{
           {R"({"denyOut": ["a.test"]})", "put domains in allowOut"},
           {R"({"denyOut": ["1.2.3.4/33"]})", "1.2.3.4/33"},
           {R"({"denyOut": ["1.2.3.4\u0000"]})", "denyOut"},
           {R"({"denyOut": "1.2.3.4"})", "must be a list"},
           {R"({"allowOut": ["a.test"]})", "unless denyOut has 0.0.0.0/0"},
           {R"({"allowOut": ["1.2.3.400"], "denyOut": ["0.0.0.0/0"]})", "1.2.3.400"},
           {R"({"allowOut": ["a.*.test"], "denyOut": ["0.0.0.0/0"]})", "a.*.test"},
           {R"({"allowOut": ["https://a.test"], "denyOut": ["0.0.0.0/0"]})", "https://a.test"},
           {R"({"dnsServers": ["a.test"]})", "dnsServers"}}) {
    EXPECT_TRUE(fails(read_egress_rules(json(fields)), Code::kInvalid, fragment)) << fields;
  }
  const Json many = JsonObject{{"denyOut", JsonArray(EgressRules::kMostEntries + 1, "::/0")}};
  EXPECT_TRUE(fails(read_egress_rules(many), Code::kInvalid, "1000 entries"));
}

RC_GTEST_PROP(EgressPlan, AllowBeatsDenyWithinTheSite, ()) {
  const auto allowed = some_blocks();
  const auto denied = some_blocks();
  const EgressSite site = some_site();
  const EgressRules rules = rules_with(allowed, denied);
  const AddressSet open = reachable(site, rules);
  // What the cluster is given must say the same.
  const AddressSet by_policy = opened_by_policy(network_policy_spec(site, rules));
  RC_ASSERT(by_policy == open);
  for (int round = 0; round < 20; ++round) {
    const Ipv4 address = some_address();
    const bool expected =
        site.permits(address) && (is_listed(allowed, address) || !is_listed(denied, address));
    RC_ASSERT((judge(site, rules, {address, 443, true}) == Verdict::kPass) == expected);
    RC_ASSERT(open.contains(address) == expected);
  }
}

RC_GTEST_PROP(EgressPlan, ConfiningOpensNothing, ()) {
  const EgressRules before = rules_with(some_blocks(), some_blocks());
  const AddressSet fence = rules_with(some_blocks(), {}).allowed;
  EgressRules after = before;
  after.confine_to(fence);
  const Ipv4 address = some_address();
  RC_ASSERT(after.permits(address) == (before.permits(address) && fence.contains(address)));
  RC_ASSERT(!may_resolve_all({}, after) || may_resolve_all({}, before));
}

RC_GTEST_PROP(AddressSet, ItsBlocksMakeItUp, ()) {
  const AddressSet set = rules_with(some_blocks(), {}).allowed.complement();
  RC_ASSERT(rules_with(set.cidrs(), {}).allowed == set);
}

TEST(NetworkPolicyPlan, ABanHasNoRuleAtAll) {
  EXPECT_EQ(network_policy_spec({}, no_way_out()), json(R"({"policyTypes": ["Egress"]})"));
  const Json open = network_policy_spec({}, {});
  EXPECT_EQ(JsonView(open)["egress"].at(1)["ports"].at(0)["port"].integer(), 53);
}

}  // namespace
}  // namespace sandbar::plan

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "node/registry/dialer.h"
#include "node/registry/logins.h"
#include "plan/public_address.h"
#include "support/helpers.h"

namespace sandbar::node::registry {
namespace {

TEST(RegistryUrl, FollowsEachFormOfLocation) {
  const Url from = Url::parse("https://Reg.example:5000/v2/a/blobs/x?old=1").value();
  const std::pair<const char*, const char*> cases[] = {
      {"http://[::1]/p?s=a:b#part", "plain [::1]:80 /p?s=a:b"},
      {"//cdn.example?s=1", "tls cdn.example:443 /?s=1"},
      {"/top?at=12:00", "tls reg.example:5000 /top?at=12:00"},
      {"y", "tls reg.example:5000 /v2/a/blobs/y"},
      {"?new=1", "tls reg.example:5000 /v2/a/blobs/x?new=1"}};
  for (const auto& [location, expected] : cases) {
    const Url to = from.follow(location).value();
    EXPECT_EQ(
        fmt::format("{} {} {}", to.secure ? "tls" : "plain", to.address()->to_string(), to.target),
        expected);
  }
  for (const char* bad : {"file:///etc/passwd", "https://a@b/", "https:///x", "/a b", "/a\r\nX: 1",
                          "https://a:99999/", "https://a\\.b/"}) {
    EXPECT_TRUE(fails(from.follow(bad), Code::kInvalid)) << bad;
  }
}

RC_GTEST_PROP(RegistryChallenge, ReadsBackAnyValue, (const std::string& value)) {
  std::string escaped;
  for (const char c : value)
    escaped += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  Challenge read = parse_challenge(fmt::format(R"(Bearer Realm="{}" , service=s,b="")", escaped));
  RC_ASSERT(read.scheme == "bearer");
  RC_ASSERT(read.parameters == (StringMap{{"realm", value}, {"service", "s"}, {"b", ""}}));
  RC_ASSERT(parse_challenge(value).parameters.size() <= value.size());
}

TEST(RegistryChallenge, IsTheBearersAmongSeveral) {
  for (const char* header : {R"(Basic realm="b", Bearer realm="t")", "Negotiate, Bearer realm = t",
                             R"(Bearer realm="t", Basic realm="b", charset="UTF-8")"}) {
    const Challenge read = parse_challenge(header);
    EXPECT_EQ(read.scheme, "bearer") << header;
    EXPECT_EQ(read.parameters, (StringMap{{"realm", "t"}})) << header;
  }
}

TEST(RegistryLogins, GoOnlyToTheirOwnRegistry) {
  const Json config = json(R"({"auths": {
      "https://index.docker.io/v1/": {"auth": "aHViOjE="},
      "https://reg.example/v2/": {"username": "all", "password": "2"},
      "reg.example/team": {"username": "team", "password": "3"},
      "*.cloud.example": {"username": "any", "password": "4"},
      "helper.example": {}}})");
  const std::pair<const char*, const char*> cases[] = {
      {"docker.io/library/a:1", "hub:1"}, {"reg.example/a:1", "all:2"},
      {"reg.example/team/a:1", "team:3"}, {"reg.example/team:1", "team:3"},
      {"reg.example/teams/a:1", "all:2"}, {"eu.cloud.example/a:1", "any:4"},
      {"reg.example:5000/a:1", "none"},   {"reg.example.org/a:1", "none"},
      {"a.b.cloud.example/a:1", "none"},  {"helper.example/a:1", "none"}};
  for (const auto& [image, login] : cases) {
    EXPECT_EQ(find_login(config, image).value_or("none"), login) << image;
  }
}

TEST(RegistryAddresses, PublicOnesAreToldFromTheRest) {
  for (const char* ip : {"1.1.1.1", "100.128.0.1", "172.32.0.1", "2606:4700::1"}) {
    EXPECT_TRUE(plan::is_public_ip(ip)) << ip;
  }
  for (const char* ip :
       {"0.0.0.0", "10.1.2.3", "100.100.100.200", "127.0.0.1", "169.254.169.254", "172.31.255.255",
        "192.168.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fd00:ec2::254", "fe80::1",
        "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "127.1", "example.org", ""}) {
    EXPECT_FALSE(plan::is_public_ip(ip)) << ip;
  }
  EXPECT_TRUE(is_loopback_host("127.0.0.2"));
  EXPECT_FALSE(is_loopback_host("127.0.0.1.example.org"));
}

TEST(RegistryAddresses, NoProxyCoversNamesAndTheirSubdomains) {
  const net::Address address{"reg.corp.example", 443};
  for (const char* list : {"*", "a, .corp.example", "corp.example", "reg.corp.example:443"}) {
    EXPECT_TRUE(bypasses_proxy(list, address)) << list;
  }
  for (const char* list : {"", ",", "orp.example", "reg.corp.example:80"}) {
    EXPECT_FALSE(bypasses_proxy(list, address)) << list;
  }
}

}  // namespace
}  // namespace sandbar::node::registry

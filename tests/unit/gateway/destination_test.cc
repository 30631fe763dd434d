#include "gateway/destination.h"

#include <gtest/gtest.h>

namespace sandbar::gateway {
namespace {

std::string describe(const std::string& target, const std::vector<net::Headers::Field>& fields) {
  net::RequestHead request{"GET", target};
  for (const auto& [name, value] : fields) request.headers.add(name, value);
  const auto found = destination_of(request);
  if (!found) return "API";
  if (!*found) return "invalid";
  return fmt::format("{}:{}{}", (*found)->sandbox_id, (*found)->port, (*found)->target);
}

TEST(Destination, ComesFromTheHostThenThePathThenTheHeaders) {
  const net::Headers::Field host{"Host", "80-abc.example.com:7788"};
  const net::Headers::Field id{"e2b-sandbox-id", "def"};
  struct Case {
    std::string target;
    std::vector<net::Headers::Field> fields;
    std::string expected;
  };
  const std::vector<Case> cases{
      {"/x?y", {host}, "abc:80/x?y"},
      {"/", {{"Host", "80-Team-A--Box-1.example.com"}}, "team-a--box-1:80/"},
      {"/kruise/other/81/x", {host, id}, "abc:80/kruise/other/81/x"},
      {"/kruise/api/sandboxes", {host}, "abc:80/kruise/api/sandboxes"},
      {"/", {{"Host", "80-eu-1-abcdefghijklm.example.com"}}, "eu-1-abcdefghijklm:80/"},
      {"/", {{"Host", "0-abc.example.com"}}, "invalid"},
      {"/kruise/abc/80/a/b?c=/d", {id}, "abc:80/a/b?c=/d"},
      {"/kruise/ns--name/80?c", {}, "ns--name:80/?c"},
      {"/kruise/abc", {}, "invalid"},
      {"/kruise//80/", {}, "invalid"},
      {"/kruise/abc/65536/", {}, "invalid"},
      {"/x", {id}, "def:49983/x"},
      {"/x", {id, {"E2b-Sandbox-Port", "3000"}}, "def:3000/x"},
      {"/x", {id, {"E2b-Sandbox-Port", "http"}}, "invalid"},
      {"/files", {{"E2b-Sandbox-Id", ""}}, "invalid"},
      {"/files?signature=s", {}, ":49983/files?signature=s"},
      {"/kruise/api", {}, "API"},
      {"/kruise/api/sandboxes", {id}, "API"},
      {"/health", {{"Host", "127.0.0.1:7788"}}, "API"},
      {"/health", {{"Host", "10-0-0-1.example.com"}}, "API"},
      {"/health", {{"Host", "my-api.example.com"}}, "API"},
      {"/health", {{"Host", "1-box"}}, "API"},
  };
  for (const Case& row : cases) EXPECT_EQ(describe(row.target, row.fields), row.expected);
}

TEST(Destination, KnowsInitInAnySpelling) {
  for (const char* target : {"/init", "/init?x", "//init/", "/a/../INIT", "/%69nit", "/init#x"}) {
    EXPECT_TRUE(is_agent_init(target)) << target;
  }
  EXPECT_FALSE(is_agent_init("/files?path=/sbin/init"));
}

}  // namespace
}  // namespace sandbar::gateway

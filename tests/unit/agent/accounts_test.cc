#include "agent/accounts.h"

#include <sys/stat.h>

#include "agent/entry.h"
#include "agent/settings.h"
#include "pieces.h"
#include "support/helpers.h"

namespace sandbar::agent {
namespace {

TEST(Accounts, FindsUsersByNameOrNumber) {
  const Accounts accounts(
      "#a:x:1:1::/:\nshort:x:2\nann:x:10:20:Ann:/home/ann:/bin/sh\nann:x:0:0::/:",
      "ann:x:20:ann\nstaff:x:50:bob,ann\nnear:x:51:anna\n");
  const auto described = [&](std::string_view spec) {
    const Account account = accounts.find(spec).value();
    std::string text =
        fmt::format("{} {} {} {}", account.name, account.home, account.uid, account.gid);
    for (const gid_t group : account.groups) text += fmt::format(",{}", group);
    return text;
  };
  EXPECT_EQ(described("ann"), "ann /home/ann 10 20,20,50");
  EXPECT_EQ(described("10:staff"), "ann /home/ann 10 50,50,20");
  EXPECT_EQ(described("7"), "7 / 7 0,0");
  EXPECT_EQ(described("root:9"), "root / 0 9,9");
  for (const char* unknown : {"#a", "short", "ann:none", "4294967295", "1:4294967295", ":"}) {
    EXPECT_TRUE(fails(accounts.find(unknown), Code::kUnauthenticated)) << unknown;
  }
  EXPECT_EQ(accounts.user_name(10) + accounts.user_name(11) + accounts.group_name(50),
            "ann11staff");
}

TEST(Accounts, NoFileGivesAnIdThatTheKernelWouldIgnore) {
  EXPECT_TRUE(rc::check([] {
    const auto file = text_of({"a:x:", "1:", "4294967295:", "-1:", ":", "/", "a", "\n"});
    const auto account = Accounts(*file, *file).find("a");
    if (!account) return;
    RC_ASSERT(account->uid != UINT32_MAX);
    RC_ASSERT(account->home.starts_with('/'));
    RC_ASSERT(std::ranges::count(account->groups, UINT32_MAX) == 0);
  }));
}

TEST(Caller, ResolvesPaths) {
  const Caller caller{Accounts("", ""), {.home = "/home/ann"}, "/work"};
  const std::pair<const char*, const char*> cases[] = {
      {"", "/work"},          {"~", "/home/ann"},          {"~//a/", "/home/ann/a"},
      {"~a", "/home/ann/~a"}, {"./a/../b", "/home/ann/b"}, {"../../../..", "/"},
      {"//a/./b", "/a/b"},
  };
  for (const auto& [path, expected] : cases) EXPECT_EQ(caller.resolve(path).value(), expected);
}

TEST(Entry, ShowsPermissionsAsLsDoes) {
  EXPECT_EQ(permission_text(S_IFREG | 0640U), "-rw-r-----");
  EXPECT_EQ(permission_text(S_IFDIR | 01777U), "drwxrwxrwt");
  EXPECT_EQ(permission_text(S_IFIFO | 06701U), "prws--S--x");
}

}  // namespace
}  // namespace sandbar::agent

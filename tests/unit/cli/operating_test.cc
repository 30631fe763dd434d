#include <gtest/gtest.h>

#include "cli/teams.h"

namespace sandbar::cli {
namespace {

class Operating : public Teams {
 protected:
  ProcessPtr start_audited_gateway() {
    FrontOptions options = usual();
    options.serves_api = false;
    options.audit = [this](std::string_view line) {
      audit_lines.emplace_back(line);
      return Result<>();
    };
    return start(options);
  }

  std::vector<std::string> audit_lines;
};

TEST_F(Operating, AGatewayRecordsSteadyTrafficOnceAMinute) {
  const std::string id = id_in(make(one));
  const ProcessPtr gateway = start_audited_gateway();
  for (int round = 0; round < 15; ++round) {
    EXPECT_EQ(reach(gateway, id), 204);
    executor.run_for(10s);
  }
  EXPECT_EQ(audit_lines.size(), 3U);
}

TEST_F(Operating, OnlyAPortWithTheDashboardConfinesPages) {
  const std::string id = id_in(make(one));
  const auto is_confined = [&](const ProcessPtr& process, const std::string& target,
                               const Fields& fields) {
    const net::Response& response = call(process, "GET", target, "{}", fields);
    EXPECT_EQ(response.status, 204);
    return response.headers.has("Content-Security-Policy");
  };
  const std::string by_path = "/kruise/" + id + "/80/";
  EXPECT_TRUE(is_confined(one, by_path, {}));
  EXPECT_FALSE(is_confined(one, "/", {{"Host", "80-" + id + ".test"}}));
  EXPECT_FALSE(is_confined(start_gateway(), by_path, {}));
}

TEST_F(Operating, OneTeamCannotTakeEveryFeed) {
  const TeamKey team = make_key("acme");
  const std::string feed = "/sandbar/v1/dashboard/feed";
  int opened = 0;
  while (opened < 1000 && call(one, "GET", feed, "{}", team.header).status == 200) ++opened;
  EXPECT_EQ(opened, 128);
  EXPECT_EQ(call(one, "GET", feed).status, 200);
}

}  // namespace
}  // namespace sandbar::cli

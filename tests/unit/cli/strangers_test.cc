#include <gtest/gtest.h>

#include "cli/teams.h"
#include "manager/router.h"
#include "store/blobs/folder_blobs.h"
#include "support/paper_states.h"

namespace sandbar::cli {
namespace {

// All that the team "acme" has is named so, or has an id that is noted.
constexpr std::string_view kOwnedName = "apple";

// Bodies that get past a route's checks of form, with "$" where one names something.
std::vector<std::string> bodies_for(std::string_view route) {
  static const std::multimap<std::string_view, std::string> kBodies{
      {"POST /sandboxes", "{templateID: '$'}"},
      {"POST /v2/sandboxes", "{templateID: '$'}"},
      {"POST /v2/sandboxes", "{templateID: pool, volumeMounts: [{name: '$', path: /v}]}"},
      {"POST /v2/sandboxes",
       "{templateID: pool, metadata: {e2b.agents.kruise.io/csi-volume-name: '$', "
       "e2b.agents.kruise.io/csi-mount-point: /v}}"},
      {"POST /sandboxes/*/timeout", "{timeout: 1}"},
      {"POST /sandboxes/*/connect", "{timeout: 1}"},
      {"POST /api-keys", "{name: k, teamName: '$'}"},
      {"POST /templates/tags", "{target: '$', tags: [t]}"},
      {"DELETE /templates/tags", "{name: '$', tags: [t]}"},
      {"PATCH /templates/*", "{public: true}"},
      {"PATCH /v2/templates/*", "{public: true}"},
      {"POST /v2/templates/*/builds/*", "{fromTemplate: '$'}"},
      {"POST /sandbar/v1/batches", "{name: b, count: 1, template: '$'}"},
      {"POST /secrets/*", "{value: v}"}};
  std::vector<std::string> bodies{"{}"};
  for (auto [one, end] = kBodies.equal_range(route); one != end; ++one)
    bodies.push_back(one->second);
  return bodies;
}

std::vector<std::string> queries_for(std::string_view route) {
  static const std::multimap<std::string_view, std::string> kQueries{
      {"GET /sandboxes/metrics", "?sandbox_ids=$"},
      {"GET /v2/sandboxes", "?template=$"},
      {"GET /snapshots", "?sandboxID=$"},
      {"GET /snapshots", "?name=$"},
      {"GET /sandbar/v1/batches/*", "?namespace=acme"},
      {"DELETE /sandbar/v1/batches/*", "?namespace=acme"},
      {"GET /templates", "?teamID=$"}};
  std::vector<std::string> queries{""};
  for (auto [one, end] = kQueries.equal_range(route); one != end; ++one)
    queries.push_back(one->second);
  return queries;
}

std::string replacing(std::string text, std::string_view old, std::string_view fresh) {
  for (size_t at = text.find(old); at != std::string::npos;
       at = text.find(old, at + fresh.size())) {
    text.replace(at, old.size(), fresh);
  }
  return text;
}

// Where a route takes two names, the first may be the owner's template whatever the second is.
std::vector<std::string> patterns_for(std::string_view pattern) {
  std::vector<std::string> patterns(1, std::string(pattern));
  if (std::ranges::count(pattern, '*') < 2) return patterns;
  for (const char* first : {"built", "acme%2Fbuilt"}) {
    patterns.push_back(std::string(pattern).replace(pattern.find('*'), 1, first));
  }
  return patterns;
}

class Strangers : public Teams {
 protected:
  Strangers() {
    node.pod_states = &states;
    FrontOptions options = with_volumes();
    options.dialects.emplace("opensandbox");
    options.blobs = blobs.get();
    one = start(options);
  }
  void TearDown() override { one.reset(); }

  // What the stranger is told by each route, for each name that it may try.
  StringMap walk(const std::vector<std::string>& names) {
    StringMap answers;
    for (const std::string& route : one->front.router().routes()) {
      for (const std::string& pattern : patterns_for(cut(route, ' ').second)) {
        for (const std::string& name : names) try_name(route, pattern, name, answers);
      }
    }
    return answers;
  }

  void try_name(std::string_view route, const std::string& pattern, const std::string& name,
                StringMap& answers) {
    const std::string method(cut(route, ' ').first);
    for (const std::string& query : queries_for(route)) {
      for (const std::string& form : bodies_for(route)) {
        const std::string target =
            replacing(replacing(pattern + query, "*", "$"), "$", net::percent_encode(name));
        const std::string body = replacing(form, "$", name);
        for (const char* prefix : {"", "/kruise/api"}) {
          const std::string asked = fmt::format("{} {}{} {}", method, prefix, target, body);
          if (answers.contains(asked)) continue;
          answers[asked] = told(call(one, method, prefix + target, body, header));
        }
      }
    }
  }

  static std::string told(const net::Response& response) {
    std::string text = std::to_string(response.status);
    for (const auto& [name, value] : response.headers.fields()) text += " " + name + "=" + value;
    // The dashboard's feed has the time, and the stranger's own pool as it fills.
    if (response.headers.get("Content-Type") == "application/x-ndjson") {
      return text + (response.body.find("acme") == std::string::npos ? "" : " of acme");
    }
    // An upload's URL ends with what depends on the clock.
    return text + " " + response.body.substr(0, response.body.find("?expires="));
  }

  const net::Response& as_owner(const std::string& target, const std::string& body) {
    const net::Response& response = call(one, "POST", target, body, owner.header);
    EXPECT_EQ(response.status / 100, 2) << target << ": " << response.body;
    return response;
  }

  // The owner's objects, with their versions.
  std::set<std::string> owned() {
    std::set<std::string> objects;
    for (const Kind& kind : kinds::all()) {
      for (const Listing listing = list(kind); const ObjectPtr& object : listing.items) {
        if (object->ns() != "acme") continue;
        objects.insert(fmt::format("{} {} {}", kind.name, object->name(), object->version()));
      }
    }
    return objects;
  }

  PaperStates states{executor, *store};
  std::unique_ptr<BlobStore> blobs = open_folder_blobs(executor, dir.path() / "blobs").value();
  TeamKey owner = make_key("acme");
  Fields header = make_key("evil").header;
};

// The same requests go out while the other team has one of everything, and after all that is gone.
TEST_F(Strangers, NoRouteAnswersOtherwiseForWhatAnotherTeamHas) {
  const std::string name(kOwnedName);
  create(
      with(kruise_object("SandboxTemplate", name, kPlainTemplate), "metadata: {namespace: acme}"));
  executor.run_for(0s);
  const net::Response& volume = as_owner("/volumes", "name: " + name);
  const std::string sandbox =
      id_in(as_owner("/v2/sandboxes", "{timeout: 86400, templateID: " + name + "}"));
  std::vector<std::string> names{
      name,     "acme",  "acme/" + name,           "acme/" + name + ":default",
      owner.id, sandbox, field(volume, "volumeID")};
  names.push_back("acme--" + std::string(sandboxes(true).at(0)->name()));
  names.emplace_back(list(kinds::volume_claim()).items.at(0)->name());
  const net::Response& batch =
      as_owner("/sandbar/v1/batches", fmt::format("{{name: {0}, template: {0}, count: 1}}", name));
  names.push_back(JsonView(json(batch.body))["members"].at(0)["sandboxID"].string());
  names.push_back(field(as_owner("/sandboxes/" + sandbox + "/snapshots", "{}"), "snapshotID"));
  as_owner("/sandboxes/" + sandbox + "/snapshots", "name: built");
  names.insert(names.end(),
               {"built", "acme/built", field(as_owner("/v3/templates", "name: built"), "buildID")});
  executor.run_for(1min);  // The snapshots' Checkpoints go.

  const std::set<std::string> before = owned();
  const StringMap present = walk(names);
  EXPECT_EQ(owned(), before);

  EXPECT_EQ(call(one, "DELETE", "/api-keys/" + owner.id).status, 204);
  for (const Kind& kind : kinds::all()) {
    for (const Listing listing = list(kind); const ObjectPtr& object : listing.items) {
      if (object->ns() != "acme") continue;
      std::ignore = executor.finish(store->remove(kind, object->key(), {.grace_seconds = 0}));
    }
  }
  const Listing records = list(kinds::config_map());
  for (const ObjectPtr& record : records.items) {
    std::ignore = executor.finish(store->remove(kinds::config_map(), record->key(), {}));
  }
  executor.run_for(1min);
  ASSERT_EQ(owned(), std::set<std::string>());
  const StringMap absent = walk(names);
  EXPECT_GT(present.size(), 300U);
  for (const auto& [asked, answer] : present) EXPECT_EQ(answer, absent.at(asked)) << asked;
}

TEST_F(Strangers, NamesDoNotClashAndAVolumesTokenOpensThatVolumeAlone) {
  const net::Response& theirs = as_owner("/volumes", fmt::format("name: {}", kOwnedName));
  const net::Response& own =
      call(one, "POST", "/volumes", fmt::format("name: {}", kOwnedName), header);
  ASSERT_EQ(own.status, 201) << own.body;
  const std::string target = "/volumecontent/" + field(theirs, "volumeID") + "/dir?path=/";
  const auto status_with = [&](const std::string& token) {
    return call(other, "GET", target, "{}", {{"Authorization", "Bearer " + token}}).status;
  };
  const std::string token = field(theirs, "token");
  const std::string own_token = field(own, "token");
  EXPECT_EQ(status_with(own_token), 401);
  EXPECT_EQ(status_with(fmt::format("{}.{}", cut(token, '.').first, cut(own_token, '.').second)),
            401);
  EXPECT_EQ(sandboxes(true).size(), 0U);

  // The porter is made once, is nobody's to see, and goes when it is left alone.
  std::set<std::string> porters;
  for (int round = 0; round < 8; ++round) {
    EXPECT_EQ(status_with(token), 204);
    executor.run_for(30s);
    for (const ObjectPtr& sandbox : sandboxes(true)) porters.emplace(sandbox->name());
  }
  ASSERT_EQ(porters.size(), 1U);
  const std::string porter = "acme--" + *porters.begin();
  EXPECT_EQ(call(one, "GET", "/sandboxes/" + porter).status, 404);
  EXPECT_EQ(reach(one, porter), 502);
  EXPECT_EQ(call(one, "GET", "/sandboxes").body, "[]");
  executor.run_for(2min);
  EXPECT_EQ(sandboxes(true).size(), 0U);
}

TEST_F(Strangers, AClusterWithNoStorageClassRefusesVolumesByName) {
  const net::Response& refused = call(start(), "POST", "/volumes", "name: v");
  EXPECT_EQ(refused.status, 501);
  EXPECT_NE(refused.body.find("--volume-storage-class"), std::string::npos) << refused.body;
  EXPECT_EQ(list(kinds::volume_claim()).items.size(), 0U);
}

}  // namespace
}  // namespace sandbar::cli

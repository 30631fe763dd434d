#include <gtest/gtest.h>

#include <deque>

#include "cli/build_host.h"
#include "controllers/kruise/checkpoints.h"
#include "manager/builds/build_api.h"
#include "manager/sandbox_api.h"
#include "objects/kruise.h"
#include "store/blobs/folder_blobs.h"
#include "support/plain_exchange.h"
#include "support/remote_store.h"

namespace sandbar::cli {
namespace {

// Two managers and the controllers, each on its own line to the store.
class Builds : public World {
 protected:
  using Names = std::vector<std::string>;

  struct Manager {
    explicit Manager(Builds& test)
        : line(test.executor, *test.store),
          caches(test.executor, line),
          context{test.executor, caches,      test.host,    test.connections,
                  test.vault,    test.events, test.settings},
          router(test.executor, test.keys),
          agents(context),
          allocator(context, agents),
          templates(context),
          template_api(context, templates, router),
          builds(manager::serve_builds(context, allocator,
                                       {.blobs = test.blobs.get(), .replicated = true}, router)) {}
    RemoteStore line;
    Caches caches;
    Context context;
    manager::Router router;
    AgentInit agents;
    kruise::Allocator allocator;
    manager::Templates templates;
    manager::TemplateApi template_api;
    std::shared_ptr<void> builds;
  };
  using ManagerPtr = std::unique_ptr<Manager>;

  Builds() {
    replica.reset();
    Object base = kruise_object("SandboxTemplate", "base", kPlainTemplate);
    base.set_label("sandbar.dev/public", "true");
    create(base);
    executor.run_for(0s);
    controllers.start();
  }
  void TearDown() override { stop_managers(); }

  void stop_managers() {
    one.reset();
    other.reset();
  }
  net::Response call(const ManagerPtr& at, std::string method, std::string target,
                     std::string_view body = "{}") {
    PlainExchange exchange({.method = std::move(method), .target = std::move(target)},
                           to_json(yaml(body)));
    executor.finish(at->router.serve(exchange));
    return exchange.response;
  }
  // Gives the path of the build's status.
  std::string begin(std::string_view name, std::string_view recipe) {
    const net::Response asked = call(one, "POST", "/v3/templates", fmt::format("name: '{}'", name));
    EXPECT_EQ(asked.status, 202) << asked.body;
    const std::string path = fmt::format("/templates/{}/builds/{}", cut(name, ':').first,
                                         JsonView(json(asked.body))["buildID"].text());
    const net::Response started = call(one, "POST", "/v2" + path, recipe);
    EXPECT_EQ(started.status, 202) << started.body;
    return path + "/status";
  }
  Json status(const std::string& path) { return json(call(other, "GET", path).body); }
  std::string state(const std::string& path) { return JsonView(status(path))["status"].string(); }
  std::string build(std::string_view name, std::string_view recipe) {
    std::string path = begin(name, recipe);
    executor.run_for(2s);
    return path;
  }
  static std::string running(const Names& commands, std::string_view more = "") {
    std::string steps;
    for (const std::string& command : commands) {
      const bool forced = command.starts_with('!');
      steps += fmt::format("{{type: RUN, args: ['{}'], force: {}}}, ",
                           command.substr(forced ? 1 : 0), forced);
    }
    return fmt::format("{{fromTemplate: base, steps: [{}], {}}}", steps, more);
  }
  // The commands that a build has to run.
  Names cost_of(std::string_view name, const Names& commands, std::string_view more = "") {
    host.commands.clear();
    const std::string path = build(name, running(commands, more));
    EXPECT_EQ(state(path), "ready") << to_json(status(path));
    return host.commands;
  }
  std::string origin(std::string name) {
    return std::string(manager::checkpoint_of(*get(kinds::sandbox_template(), std::move(name))));
  }
  size_t count(const Kind& kind) { return list(kind).items.size(); }

  BuildHost host{executor};
  manager::KeyRing keys{"", /*check_keys=*/false};
  std::unique_ptr<BlobStore> blobs = open_folder_blobs(executor, dir.path() / "blobs").value();
  Caches caches{executor, *store};
  kruise::Controllers controllers{{executor, caches, host, connections, vault, events, settings}};
  ManagerPtr one = std::make_unique<Manager>(*this);
  ManagerPtr other = std::make_unique<Manager>(*this);
};

TEST_F(Builds, OnlyWhatFollowsAChangeOrAForcedStepIsRunAgain) {
  EXPECT_EQ(cost_of("web", {"a", "b", "c"}), (Names{"a", "b", "c"}));
  const std::string first = origin("web");
  EXPECT_EQ(cost_of("another", {"a", "b", "c"}), Names());
  EXPECT_EQ(origin("another"), first);
  EXPECT_EQ(cost_of("web", {"a", "x", "c"}), (Names{"x", "c"}));
  EXPECT_EQ(cost_of("web", {"a", "!b", "c"}), (Names{"b", "c"}));
  EXPECT_EQ(cost_of("web", {"a"}, "force: true"), Names{"a"});
  // What was made on the old "a" is not put on the new one.
  EXPECT_EQ(cost_of("web", {"a", "b"}), Names{"b"});
  EXPECT_EQ(count(kinds::sandbox()), 0U);
}

TEST_F(Builds, TeamsShareNoCache) {
  cost_of("web", {"a"});
  const Json asked = json(call(one, "POST", "/v3/templates", "name: red/web").body);
  call(one, "POST", "/v2/templates/red%2Fweb/builds/" + JsonView(asked)["buildID"].string(),
       running({"a"}));
  executor.run_for(2s);
  EXPECT_EQ(host.commands, (Names{"a", "a"}));
  const manager::Principal blue{.team = "blue"};
  EXPECT_TRUE(fails(one->templates.find(blue, "red/web"), Code::kNotFound));
  EXPECT_EQ(call(one, "PATCH", "/v2/templates/red%2Fweb", "public: true").status, 200);
  EXPECT_TRUE(succeeds(one->templates.find(blue, "red/web")));
  EXPECT_TRUE(fails(one->templates.find(blue, "web"), Code::kNotFound));
}

TEST_F(Builds, AFailureLeavesTheNameWhereItWas) {
  cost_of("web", {"a"});
  const std::string before = origin("web");
  const Json failed = status(build("web", running({"a", "b", "fail", "c"})));
  EXPECT_EQ(
      JsonView(failed)["reason"].json(),
      yaml(
          R"({step: '3', message: "step 3: failed to run command 'fail': exit status 1\nfrom fail"})"));
  EXPECT_EQ(origin("web"), before);
  const Json shown = json(call(other, "GET", "/v2/templates/web").body);
  EXPECT_EQ(JsonView(shown)["buildStatus"].text(), "error");
  EXPECT_EQ(JsonView(shown)["defaultBuild"]["status"].text(), "ready");
  EXPECT_EQ(cost_of("web", {"a", "b", "c"}), Names{"c"});
}

TEST_F(Builds, AnotherReplicaShowsTheLogLiveAndBounded) {
  const std::string path = build("web", running({"a", "sleep 60", "flood"}));
  EXPECT_EQ(state(path), "building");
  EXPECT_EQ(JsonView(status(path + "?logsOffset=2"))["logEntries"].at(0)["message"].text(),
            "[stdout] from a");
  executor.run_for(61s);
  EXPECT_EQ(JsonView(status(path))["logEntries"].items().size(), 100U);
  const Json end = status(path + "?logsOffset=10000");
  EXPECT_EQ(JsonView(end)["logEntries"].items().size(), 2U);
  EXPECT_EQ(JsonView(status(path + "?level=warn"))["logEntries"].json(),
            JsonArray(1, JsonView(end)["logEntries"].at(0).json()));
  EXPECT_EQ(call(other, "GET", path + "?limit=101").status, 400);
}

TEST_F(Builds, ACrashAfterAnyWriteEndsInAWholeTemplate) {
  for (size_t writes = 1;; ++writes) {
    const std::string name = fmt::format("web{}", writes);
    const std::string path =
        begin(name + ":v1", running({name, "b"}, "startCmd: serve, readyCmd: ok, force: true"));
    one->line.writes.clear();
    one->line.most_latency = 1ms;
    for (int tick = 0; tick < 10'000 && one->line.writes.size() < writes; ++tick)
      executor.run_for(100us);
    const bool ended = one->line.writes.size() < writes;
    one = nullptr;
    one = std::make_unique<Manager>(*this);
    executor.run_for(30s);
    ASSERT_EQ(state(path), "ready") << writes << to_json(status(path));
    EXPECT_TRUE(host.saved.contains(origin(name + ".v1"))) << writes;
    EXPECT_LE(std::ranges::count(host.commands, name), 2) << writes;
    EXPECT_EQ(count(kinds::sandbox()), 0U) << writes;
    if (ended) break;
  }
}

TEST_F(Builds, ALongStepIsNotTakenOverButHasALimit) {
  const std::string path = begin("web", running({"sleep 9999"}));
  executor.run_for(119min);
  EXPECT_EQ(state(path), "building");
  executor.run_for(2min);
  EXPECT_EQ(JsonView(status(path))["reason"]["message"].text(),
            "step 1: a build may take at most 2 hours");
  EXPECT_EQ(host.commands.size(), 1U);
  EXPECT_EQ(count(kinds::sandbox()), 0U);
}

TEST_F(Builds, OneThatKeepsLosingItsServerOrIsNeverStartedFails) {
  const Json asked = json(call(one, "POST", "/v3/templates", "name: idle").body);
  const std::string path = begin("web", running({"sleep 999"}));
  for (int crash = 0; crash < 3; ++crash) {
    executor.run_for(1s);
    stop_managers();
    other = std::make_unique<Manager>(*this);
    executor.run_for(25s);
  }
  EXPECT_EQ(JsonView(status(path))["reason"]["message"].text(),
            "the build's server stopped 3 times");
  executor.run_for(2h);
  EXPECT_EQ(state("/templates/idle/builds/" + JsonView(asked)["buildID"].string() + "/status"),
            "error");
}

TEST_F(Builds, DeletingATemplateEndsItsBuild) {
  const std::string path = build("web", running({"sleep 3"}));
  EXPECT_EQ(call(other, "DELETE", "/templates/web").status, 204);
  executor.run_for(30s);
  EXPECT_EQ(call(one, "GET", path).status, 404);
  EXPECT_EQ(count(kinds::sandbox_template()) + count(kinds::sandbox()), 1U);
  EXPECT_TRUE(executor.finish(blobs->list("builds", "", 9)).value().empty());
}

TEST_F(Builds, AStartCommandIsKeptRunningWhereMemoryCanBe) {
  const std::string_view start = "startCmd: serve, readyCmd: ok";
  cost_of("cold", {"a"}, start);
  EXPECT_EQ(host.saved.at(origin("cold")), StateLevel::kFilesystem);
  host.keeps_memory = true;
  cost_of("warm", {"a"}, start);
  const std::string first = origin("warm");
  EXPECT_EQ(host.saved.at(first), StateLevel::kMemory);
  cost_of("warm", {"a"}, start);
  EXPECT_EQ(origin("warm"), first);
  EXPECT_EQ(host.starts.size(), 2U);

  build("child", "{fromTemplate: cold, steps: [{type: WORKDIR, args: [/$A]}]}");
  const JsonView pod = get(kinds::sandbox_template(), "child")->spec()["template"];
  EXPECT_EQ(json(pod["metadata"]["annotations"]["sandbar.dev/defaults"].text()),
            yaml("{workdir: /1, start: {command: serve, ready: ok}}"));
}

TEST_F(Builds, ASandboxIsReadyOnlyIfItsStartCommandIs) {
  for (const std::string command : {"serve", "fail"}) {
    Object sandbox = kruise_object("Sandbox", command, kPlainTemplate);
    place(sandbox.json(), {"spec", "template", "metadata", "annotations", "sandbar.dev/defaults"}) =
        to_json(yaml(fmt::format("start: {{command: {}}}", command)));
    create(sandbox);
  }
  executor.run_for(1s);
  EXPECT_TRUE(condition_holds(get(kinds::sandbox(), "serve")->status(), "Ready"));
  EXPECT_EQ(get(kinds::sandbox(), "fail")->status()["message"].text(), "no good");
  EXPECT_FALSE(kruise::has_started(*get(kinds::sandbox(), "fail")));
  patch(kinds::sandbox(), "serve", "metadata: {labels: {a: b}}");
  executor.run_for(1s);
  EXPECT_EQ(std::ranges::count(host.starts, "serve"), 1);
}

TEST_F(Builds, TagsMoveAndManifestsAreLeftAlone) {
  cost_of("web:v1", {"a"});
  cost_of("web:v2", {"b"});
  EXPECT_EQ(call(other, "GET", "/templates/aliases/web").status, 200);
  EXPECT_EQ(call(other, "POST", "/templates/tags", "{target: web, tags: [x]}").status, 404);
  for (const std::string tag : {"v1", "v2"}) {
    call(other, "POST", "/templates/tags",
         fmt::format("{{target: 'web:{}', tags: [default]}}", tag));
    EXPECT_EQ(origin("web"), origin("web." + tag));
  }
  EXPECT_EQ(call(one, "DELETE", "/templates/tags", "{name: web, tags: [default]}").status, 400);
  EXPECT_EQ(call(one, "DELETE", "/templates/web%3Av1").status, 204);
  EXPECT_EQ(json(call(one, "GET", "/templates/web/tags").body).as_array().size(), 2U);
  EXPECT_EQ(json(call(one, "GET", "/templates/web/builds").body).as_array().size(), 1U);

  create(kruise_object("SandboxSet", "warm", "replicas: 0, templateRef: {name: web.v2}"));
  executor.run_for(1s);
  EXPECT_EQ(call(one, "DELETE", "/templates/web").status, 400);
  EXPECT_EQ(call(one, "DELETE", "/templates/base").status, 400);
  for (const char* taken : {"name: base", "name: 'base:v1'", "name: warm"}) {
    EXPECT_EQ(call(one, "POST", "/v3/templates", taken).status, 400) << taken;
  }
}

TEST_F(Builds, ARegistrysLoginLastsAsLongAsItsTemplate) {
  const std::string from =
      "fromImage: registry.test/a, fromImageRegistry: {type: registry, username: u, password: "
      "hunter2}";
  EXPECT_EQ(state(build("web", "{" + from + ", steps: [{type: RUN, args: [fail]}]}")), "error");
  EXPECT_EQ(count(kinds::secret()), 0U);
  const std::string path = begin("web", "{" + from + "}");
  for (const ObjectPtr& record : list(kinds::config_map()).items) {
    EXPECT_EQ(to_json(record->json()).find("hunter2"), std::string::npos);
  }
  executor.run_for(2s);
  EXPECT_EQ(state(path), "ready");
  EXPECT_EQ(count(kinds::secret()), 1U);
  call(other, "DELETE", "/templates/web");
  executor.run_for(1s);
  EXPECT_EQ(count(kinds::secret()), 0U);
}

TEST_F(Builds, WhatIsOldIsCollectedAndTheTemplateStays) {
  for (int round = 0; round < 25; ++round) cost_of("web", {std::to_string(round)});
  EXPECT_EQ(count(kinds::sandbox_template()), 13U);  // base, the tag, its build and ten more.
  const net::Response page = call(one, "GET", "/templates/web/builds?limit=7");
  const std::string next(page.headers.get("X-Next-Token"));
  EXPECT_EQ(
      json(call(one, "GET", "/templates/web/builds?nextToken=" + next).body).as_array().size(), 4U);
  executor.run_for(11min);
  EXPECT_EQ(count(kinds::config_map()), 20U);
  executor.run_for(std::chrono::days(8));
  EXPECT_EQ(count(kinds::config_map()) + count(kruise::checkpoint_kind()), 0U);
  EXPECT_EQ(host.saved.size(), 11U);
  EXPECT_TRUE(host.saved.contains(origin("web")));
  call(one, "DELETE", "/templates/web");
  executor.run_for(1h);
  EXPECT_TRUE(host.saved.empty());
}

TEST_F(Builds, StartsThatComeTogetherDoNotPassTheTeamsLimit) {
  std::deque<PlainExchange> starts;
  for (int number = 0; number < 40; ++number) {
    const net::Response asked =
        call(one, "POST", "/v3/templates", fmt::format("name: t{}", number));
    const std::string target = fmt::format("/v2/templates/t{}/builds/{}", number,
                                           JsonView(json(asked.body))["buildID"].text());
    starts.emplace_back(net::RequestHead{.method = "POST", .target = target},
                        to_json(yaml(running({"make"}))));
  }
  one->line.most_latency = 1ms;
  TaskGroup requests;
  for (PlainExchange& start : starts) requests.spawn(one->router.serve(start));
  executor.run_for(1s);
  std::map<int, int> answers;
  for (const PlainExchange& start : starts) ++answers[start.response.status];
  EXPECT_EQ(answers, (std::map<int, int>{{202, 16}, {429, 24}}));
}

}  // namespace
}  // namespace sandbar::cli

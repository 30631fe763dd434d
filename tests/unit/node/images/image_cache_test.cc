#include "pull_fixture.h"

namespace sandbar::node::images {
namespace {

constexpr size_t kFileBytes = size_t{256} << 10U;

class ImageCacheTest : public PullFixture {
 protected:
  Entries noise() { return {{"noise", loop.random_bytes(kFileBytes)}}; }

  // Room for `count` layers of noise.
  void set_budget(size_t count) { options.budget = (count * kFileBytes) + (kFileBytes / 2); }
  void pin(const Image& image) {
    for (const Path& layer : image.layers) pins->insert(layer.filename());
  }
};

TEST_F(ImageCacheTest, SharesPullsAndLayersAndOutlivesItsAskers) {
  const Entries base = noise();
  for (int i = 0; i < 12; ++i)
    registry.add(fmt::format("app{}", i), {base, {{"n", std::to_string(i)}}});
  EXPECT_EQ(begin("app0"), begin("app0:latest"));
  for (int i = 1; i < 12; ++i) begin(fmt::format("app{}", i), {.background = true});
  run_until([&] { return count_in("names") == 12 && count_in("scratch") == 0; });
  EXPECT_EQ(registry.count("app0/manifests"), 1U);
  EXPECT_EQ(registry.count(registry.layer_digest("app0", 0)), 1U);
  EXPECT_EQ(count_in("layers"), 13U);
}

TEST_F(ImageCacheTest, ObeysThePullPolicy) {
  registry.add("app", {{{"file", "1"}}});
  EXPECT_TRUE(fails(pull("app", {.policy = PullPolicy::kNever}), Code::kNotFound, "Never"));
  const std::string first = pull("app").value().id;
  registry.add("app", {{{"file", "2"}}});
  EXPECT_EQ(pull("app").value().id, first);
  const std::string second = pull("app", {.policy = PullPolicy::kAlways}).value().id;
  EXPECT_NE(second, first);
  EXPECT_EQ(pull("app", {.policy = PullPolicy::kNever}).value().id, second);

  const Path archive = temp.path() / "archive";
  write_file(archive, oci_archive({{{"file", "3"}}})).value();
  const std::string own = ImageStore(folder).import(registry.host() + "/app", archive).value().id;
  EXPECT_EQ(pull("app", {.policy = PullPolicy::kAlways}).value().id, own);
  EXPECT_EQ(pull("app", {.policy = PullPolicy::kAlways, .replaces_import = true}).value().id,
            second);
  EXPECT_TRUE(fails(pull_until_end(cache().acquire({.image = "sandbar/x"})), Code::kNotFound,
                    "never pulled"));
}

TEST_F(ImageCacheTest, EvictsTheLeastRecentlyUsedButNothingInUse) {
  set_budget(4);
  for (const char* name : {"pinned", "held", "used", "old", "new", "newer"})
    registry.add(name, {noise()});
  pin(pull("pinned").value());
  const TicketPtr held = begin("held");
  ASSERT_TRUE(succeeds(pull_until_end(held)));
  for (const char* name : {"used", "old", "used", "new"}) ASSERT_TRUE(succeeds(pull(name)));
  EXPECT_TRUE(is_here("pinned") && is_here("held") && is_here("used") && !is_here("old"));
  EXPECT_EQ(count_in("layers"), 4U);

  // What cannot fit costs no other image its place.
  registry.add("wide", {noise(), noise(), noise()});
  EXPECT_TRUE(fails(pull("wide"), Code::kNoSpace, "--image-budget"));
  EXPECT_TRUE(is_here("used") && is_here("new") && !is_here("wide"));
  EXPECT_EQ(count_in("layers"), 4U);

  pins = fail(Code::kInternal, "a checkpoint cannot be read");
  EXPECT_TRUE(fails(pull("newer"), Code::kInternal, "checkpoint"));
  EXPECT_TRUE(is_here("used") && is_here("new"));
}

TEST_F(ImageCacheTest, PrefetchesMoreThanTheBudgetHolds) {
  set_budget(2);
  const Entries base = noise();
  for (int i = 0; i < 20; ++i) registry.add(fmt::format("app{}", i), {base, noise()});
  for (int i = 0; i < 20; ++i) begin(fmt::format("app{}", i), {.background = true});
  Json all;
  do {
    run_for(10ms);
    all = finish(cache().describe());
  } while (net::holds(to_json(all), "pulling"));
  ASSERT_EQ(JsonView(all)["images"].items().size(), 1U) << to_json(all);
  EXPECT_LE(JsonView(all)["usedBytes"].integer(), JsonView(all)["budgetBytes"].integer());
  EXPECT_EQ(count_in("layers"), 2U);
}

TEST_F(ImageCacheTest, RemovesLayersOnceNothingRestsOnThem) {
  registry.add("app", {noise()});
  pin(pull("app").value());
  EXPECT_TRUE(succeeds(finish(cache().remove(registry.host() + "/app"))));
  EXPECT_TRUE(fails(finish(cache().remove(registry.host() + "/app")), Code::kNotFound));
  EXPECT_EQ(count_in("layers"), 1U);

  restart();
  pins->clear();
  make_dirs(folder / "scratch/left/by/a/crash").value();
  cache();
  run_until([&] { return is_empty(); });
}

TEST_F(ImageCacheTest, ATeamReachesNoPrivateAddressNorWhatCameFromOne) {
  registry.add("app", {{{"file", "1"}}});
  ASSERT_TRUE(succeeds(pull("app")));
  registry.seen.clear();
  EXPECT_TRUE(fails(pull("app", {.tenant = "red"}), Code::kForbidden, "--team-registry"));
  const PullOrder by_name{.image = fmt::format("localhost:{}/app", registry.address.port),
                          .tenant = "red"};
  EXPECT_TRUE(fails(pull_until_end(cache().acquire(by_name)), Code::kForbidden));
  EXPECT_TRUE(registry.seen.empty());
}

TEST_F(ImageCacheTest, ATeamGetsNoPrivateImageOrLayerFromTheCache) {
  options.registries.for_teams = {registry.host()};
  options.registries.docker_config = temp.path() / "config.json";
  Json config;
  place(config, {"auths", registry.host()}) = JsonObject{{"username", "ann"}, {"password", "pw"}};
  write_file(options.registries.docker_config, to_json(config)).value();
  const Entries secret{{"secret", "1"}};
  registry.add("private", {secret});
  registry.add("open", {{{"file", "1"}}});
  bend(registry, [](const net::RequestHead& request) -> std::optional<net::Response> {
    if (!net::holds(request.target, "private") || request.headers.has("Authorization")) return {};
    return with_header(401, "WWW-Authenticate", "Basic");
  });
  ASSERT_TRUE(succeeds(pull("private")));
  EXPECT_TRUE(fails(pull("private", {.tenant = "red"}), Code::kForbidden));
  EXPECT_TRUE(succeeds(pull("private", {.tenant = "red", .login = "bob:pw"})));
  EXPECT_EQ(registry.count(registry.layer_digest("private", 0)), 1U);
  EXPECT_TRUE(succeeds(pull("private", {.tenant = "red", .policy = PullPolicy::kNever})));
  EXPECT_TRUE(fails(pull("private", {.tenant = "blue"}), Code::kForbidden));

  // It names the secret layer, and has other bytes to show.
  registry.tags["claim"] = registry.layout.add_image(config_of({tar_of(secret)}), {tar_of({})});
  EXPECT_TRUE(fails(pull("claim", {.tenant = "blue"}), Code::kInvalid, "digest"));
  EXPECT_TRUE(is_here("private"));

  ASSERT_TRUE(succeeds(pull("open", {.tenant = "red"})));
  EXPECT_TRUE(succeeds(pull("open", {.tenant = "blue", .policy = PullPolicy::kNever})));
}

}  // namespace
}  // namespace sandbar::node::images

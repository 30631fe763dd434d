// What goes over the wire.
#include "base/encoding.h"
#include "net/certificates.h"
#include "pull_fixture.h"

namespace sandbar::node::images {
namespace {

using PullTest = PullFixture;
using Bent = std::optional<net::Response>;

TEST_F(PullTest, TakesThisPlatformFromAnIndex) {
  Json other = registry.add("other", {{{"file", "other"}}});
  Json own = registry.add("own", {{{"below", "1"}}, {{"file", "own"}}});
  place(other, {"platform"}) = json(R"({"os": "linux", "architecture": "s390x"})");
  place(own, {"platform"}) = JsonObject{{"os", "linux"}, {"architecture", kArchitecture}};
  const Json index = registry.tags["app"] = registry.layout.add_index(JsonArray{other, own});
  registry.tags["foreign"] = registry.layout.add_index(JsonArray(1, other));

  const auto image = pull("app@" + JsonView(index)["digest"].string());
  ASSERT_TRUE(succeeds(image));
  EXPECT_EQ(read_file(image->layers.at(1) / "file").value(), "own");
  EXPECT_TRUE(fails(pull("foreign"), Code::kUnsupported, "no image for linux/"));
  EXPECT_TRUE(fails(pull("absent"), Code::kNotFound, "manifest unknown"));
}

TEST_F(PullTest, TradesItsLoginForATokenAndShowsNeitherToStorage) {
  PaperRegistry storage;
  open(storage);
  registry.add("app", {{{"file", "text"}}});
  storage.layout = registry.layout;
  int token = 0;
  bend(registry, [&](const net::RequestHead& request) -> Bent {
    const std::string_view shown = request.headers.get("Authorization");
    if (request.path() == "/token") {
      EXPECT_EQ(request.parameter("scope"), "repository:app:pull");
      EXPECT_EQ(request.parameter("service"), "paper");
      if (shown != "Basic " + to_base64("ann:pw")) return net::Response{401};
      return net::json_response(200, JsonObject{{"access_token", std::to_string(token)}});
    }
    if (shown != fmt::format("Bearer {}", token)) {
      return with_header(
          401, "WWW-Authenticate",
          fmt::format(R"(Bearer realm="http://{}/token",service="paper")", registry.host()));
    }
    ++token;  // Each expires after one use.
    if (!net::holds(request.target, "/blobs/")) return std::nullopt;
    return with_header(307, "Location", "http://" + storage.host() + request.target);
  });
  EXPECT_TRUE(fails(pull("app"), Code::kForbidden, "needs a login"));
  EXPECT_TRUE(fails(pull("app", {.login = "ann:no"}), Code::kForbidden, "login is wrong"));
  EXPECT_TRUE(succeeds(pull("app", {.login = "ann:pw"})));
  ASSERT_EQ(storage.seen.size(), 2U);
  for (const auto& request : storage.seen) EXPECT_FALSE(request.headers.has("Authorization"));
}

TEST_F(PullTest, TakesATokenWhereItIsRedirectedWithoutItsLogin) {
  PaperRegistry behind;
  open(behind);
  behind.add("app", {{{"file", "text"}}});
  bend(registry, [&](const net::RequestHead& request) {
    if (!request.headers.has("Authorization")) return with_header(401, "WWW-Authenticate", "Basic");
    return with_header(307, "Location", "http://" + behind.host() + request.target);
  });
  bend(behind, [&](const net::RequestHead& request) -> Bent {
    if (request.path() == "/token") {
      EXPECT_EQ(request.parameter("scope"), "repository:team/app:pull");
      return net::json_response(200, JsonObject{{"token", ""}, {"access_token", "t"}});
    }
    if (request.headers.get("Authorization") == "Bearer t") return std::nullopt;
    net::Response refusal = with_header(401, "WWW-Authenticate", "Negotiate");
    refusal.headers.add(
        "WWW-Authenticate",
        fmt::format(R"(Bearer realm="http://{}/token",scope="repository:team/app:pull")",
                    behind.host()));
    return refusal;
  });
  EXPECT_TRUE(succeeds(pull("app", {.login = "ann:pw"})));
  for (const auto& request : behind.seen) {
    EXPECT_FALSE(request.headers.get("Authorization").starts_with("Basic"));
  }
  for (const auto& request : registry.seen) {
    EXPECT_FALSE(request.headers.get("Authorization").starts_with("Bearer"));
  }
}

TEST_F(PullTest, DoesNotAskAgainBeforeRetryAfter) {
  for (const char* later : {"100000", "Fri, 01 Jan 2100 00:00:00 GMT"}) {
    registry.seen.clear();
    bend(registry, [later](const auto&) {
      net::Response refusal = with_header(429, "Retry-After", later);
      refusal.body = R"({"errors": [{"code": "TOOMANYREQUESTS"}]})";
      return refusal;
    });
    EXPECT_TRUE(fails(pull("app"), Code::kUnavailable, "TOOMANYREQUESTS"));
    EXPECT_EQ(registry.seen.size(), 1U) << later;
  }
}

Task<bool> break_halfway(PaperRegistry& registry, std::string digest, bool honours_range,
                         net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  if (!request.target.ends_with(digest)) co_return false;
  const std::string blob = registry.blob(digest);
  const size_t half = blob.size() / 2;
  net::Response response{503};
  if (registry.count(digest) == 2) {
    std::ignore = co_await exchange.start(200, net::Headers(), blob.size());
    std::ignore = co_await exchange.write(std::string_view(blob).substr(0, half));
    co_return true;
  }
  if (registry.count(digest) > 2) {
    EXPECT_EQ(request.headers.get("Range"), fmt::format("bytes={}-", half));
    response = {honours_range ? 206 : 200, {}, blob.substr(honours_range ? half : 0)};
  }
  std::ignore = co_await exchange.respond(std::move(response));
  co_return true;
}

TEST_F(PullTest, TriesAgainAndResumes) {
  for (const bool honours_range : {true, false}) {
    const std::string name = fmt::format("{}", honours_range);
    registry.add(name, {{{name, loop.random_bytes(100'000)}}});
    const std::string digest = registry.layer_digest(name, 0);
    registry.intercept = std::bind_front(break_halfway, std::ref(registry), digest, honours_range);
    EXPECT_TRUE(succeeds(pull(name)));
    EXPECT_EQ(registry.count(digest), 3U);
  }
}

TEST_F(PullTest, RefusesBadLayersAndLeavesNothing) {
  options.budget = 1 << 20;
  const Entries good{{"good", "1"}};
  const auto top_blob = [&](const std::string& name) -> std::string& {
    registry.add(name, {good, {{name, "text"}}});
    return registry.blob(registry.layer_digest(name, 1));
  };
  top_blob("truncated").resize(20);
  top_blob("longer") += "more";
  ++top_blob("altered").at(30);
  registry.add("bomb", {good, {{"zeros", std::string(size_t{8} << 20U, '\0')}}});
  registry.add("large", {good, {{"noise", loop.random_bytes(size_t{2} << 20U)}}});
  registry.add("escape", {good, {{"../../outside", "x"}}});
  registry.tags["forged"] =
      registry.layout.add_image(config_of({tar_of({{"a", "1"}})}), {tar_of({{"b", "2"}})});
  registry.tags["old"] = registry.layout.add_blob(R"({"schemaVersion": 1})");
  const std::pair<const char*, const char*> cases[] = {
      {"truncated", "ends after 20 of"}, {"longer", "longer than"},   {"altered", "its digest is"},
      {"bomb", "--image-budget"},        {"large", "--image-budget"}, {"escape", ".."},
      {"forged", "its digest is"},       {"old", "version 2"}};
  for (const auto& [name, cause] : cases) {
    const auto image = pull(name);
    ASSERT_FALSE(image) << name;
    EXPECT_TRUE(net::holds(image.error().message, cause)) << image.error().message;
    EXPECT_TRUE(is_empty()) << name;
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "outside"));
}

TEST_F(PullTest, ChecksAPinnedManifestAndCountsRedirects) {
  const std::string digest = JsonView(registry.add("app", {{{"file", "1"}}}))["digest"].string();
  registry.blob(digest) += " ";
  EXPECT_TRUE(fails(pull("app@" + digest), Code::kInvalid, "should be " + digest));
  bend(registry, [](const auto&) { return with_header(302, "Location", "again"); });
  EXPECT_TRUE(fails(pull("app"), Code::kInvalid, "redirects"));
}

TEST_F(PullTest, TriesMirrorsInOrderWithoutTheRegistrysLogin) {
  PaperRegistry damaged;
  PaperRegistry mirror;
  for (PaperRegistry* paper : {&damaged, &mirror}) {
    open(*paper);
    paper->add("cache/app", {{{"file", "1"}}});
    options.registries.mirrors.emplace(
        registry.host(), registry::Url::parse("http://" + paper->host() + "/cache").value());
  }
  damaged.blob(damaged.layer_digest("cache/app", 0)).pop_back();
  EXPECT_TRUE(succeeds(pull("app", {.tenant = "red"})));
  EXPECT_TRUE(registry.seen.empty());

  registry.add("rare", {{{"file", "2"}}});
  bend(mirror, [](const auto&) { return with_header(401, "WWW-Authenticate", "Basic"); });
  EXPECT_TRUE(succeeds(pull("rare", {.login = "ann:pw"})));
  for (const auto& request : mirror.seen) EXPECT_FALSE(request.headers.has("Authorization"));
}

Task<> tunnel_to(net::Loop& loop, net::Address target, std::vector<std::string>& asked,
                 net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  asked.push_back(fmt::format("{} {}", request.target, request.headers.get("Proxy-Authorization")));
  const auto far = co_await net::connect_to_ip(loop, target);
  const auto near = co_await exchange.upgrade(200, net::Headers());
  if (far && near) co_await net::relay(loop, **near, **far);
}

TEST_F(PullTest, SpeaksTlsThroughAProxyAndDoesNotLeaveIt) {
  const net::TestCertificate authority;
  net::TlsServer tls;
  tls.set_identity(net::TestCertificate("DNS:registry.invalid", &authority).identity()).value();
  PaperRegistry secure;
  open(secure, tls.wrapper());
  secure.add("app", {{{"file", "1"}}});
  std::vector<std::string> asked;
  const Server proxy =
      serve(std::bind_front(tunnel_to, std::ref(loop), secure.address, std::ref(asked)));
  options.registries = {.proxy = proxy.address, .proxy_login = "a:b"};
  const auto pull_it = [&] {
    return pull_until_end(
        cache().acquire({.image = "registry.invalid/app", .policy = PullPolicy::kAlways}));
  };
  EXPECT_TRUE(fails(pull_it(), Code::kInvalid, "--registry-ca"));

  restart();
  options.registries.authorities = authority.pem();
  EXPECT_TRUE(succeeds(pull_it()));
  EXPECT_EQ(asked.back(), "registry.invalid:443 Basic " + to_base64("a:b"));
  bend(secure,
       [](const auto&) { return with_header(302, "Location", "http://registry.invalid/"); });
  EXPECT_TRUE(fails(pull_it(), Code::kInvalid, "without TLS"));
}

}  // namespace
}  // namespace sandbar::node::images

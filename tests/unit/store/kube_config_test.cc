#include <rapidcheck.h>

#include "base/encoding.h"
#include "store/kube/answers.h"
#include "store/kube/config.h"
#include "support/helpers.h"
#include "support/manifests.h"

namespace sandbar::kube {
namespace {

class KubeConfig : public testing::Test {
 protected:
  Path put(const Path& name, std::string_view text) {
    const Path file = dir.path() / name;
    make_dirs(file.parent_path()).value();
    write_file(file, text).value();
    return file;
  }
  // The arguments are the insides of YAML flow mappings.
  static std::string text_of(std::string_view cluster, std::string_view user) {
    return fmt::format(
        "{{current-context: x, contexts: [{{name: x, context: {{cluster: c, user: u, namespace: "
        "ns}}}}],"
        " clusters: [{{name: c, cluster: {{{}}}}}], users: [{{name: u, user: {{{}}}}}]}}",
        cluster, user);
  }
  Result<Config> load(std::string_view cluster, std::string_view user) {
    return load_config({.kubeconfig = put("in/config", text_of(cluster, user))});
  }

  TempDir dir;
};

TEST_F(KubeConfig, ReadsInlineDataAndFilesBesideItself) {
  put("in/pki/me.crt", "CERT");
  const Config config =
      load("server: 'https://api.test/k8s/', tls-server-name: inner, certificate-authority-data: " +
               to_base64("CA"),
           "client-certificate: pki/me.crt, tokenFile: ../token, client-key-data: " +
               to_base64("KEY"))
          .value();
  EXPECT_EQ(config.server.url(), "https://api.test:443/k8s");
  EXPECT_EQ(config.tls_name, "inner");
  EXPECT_EQ(config.ns, "ns");
  EXPECT_EQ(config.tls.authorities, "CA");
  EXPECT_TRUE(config.tls.verify);
  EXPECT_EQ(config.tls.identity, (net::TlsIdentity{"CERT", "KEY"}));
  EXPECT_EQ(config.token_file.lexically_normal(), dir.path() / "token");
}

TEST_F(KubeConfig, RefusesByNameWhatItCannotHonour) {
  const std::string plugin = "exec: {apiVersion: client.authentication.k8s.io/v1, command: a, ";
  const std::vector<std::array<std::string, 3>> cases{
      {"proxy-url: 'http://a'", "", "proxy-url"},
      {"insecure-skip-tls-verify: 'no'", "", "insecure-skip-tls-verify must be"},
      {"insecure-skip-tls-verify: true, certificate-authority-data: Q0E=", "", "contradicts"},
      {"certificate-authority: absent.crt", "", "absent.crt"},
      {"certificate-authority-data: '!'", "", "certificate-authority-data"},
      {"", "auth-provider: {name: oidc}", "auth-provider"},
      {"", "username: a", "username"},
      {"", "as: admin", "\"as\" is not supported"},
      {"", "client-key-data: S0VZ", "together"},
      {"", "exec: {apiVersion: client.authentication.k8s.io/v1alpha1, command: a}", "v1alpha1"},
      {"", plugin + "interactiveMode: Always}", "interactiveMode"},
      {"", plugin + "args: [1]}", "args"},
  };
  for (const auto& [cluster, user, cause] : cases) {
    const Result<Config> config = load("server: a, " + cluster, user);
    ASSERT_FALSE(config) << cause;
    EXPECT_TRUE(fails(config, config.error().code, cause));
  }
}

TEST_F(KubeConfig, GivesAPluginItsPathAndTheCluster) {
  const Config config = load("server: a",
                             "exec: {apiVersion: client.authentication.k8s.io/v1, command: "
                             "bin/login, env: [{name: A, value: b}], provideClusterInfo: true}")
                            .value();
  EXPECT_EQ(config.exec->command, dir.path() / "in/bin/login");
  EXPECT_EQ(config.exec->env.at("A"), "b");
  EXPECT_EQ(JsonView(json(config.exec->env.at("KUBERNETES_EXEC_INFO")))["spec"].json(),
            yaml("{interactive: false, cluster: {server: 'https://a:443'}}"));
}

TEST_F(KubeConfig, InAListTheFirstToDefineSomethingWins) {
  const Path first = put("one/config",
                         "{current-context: y2, users: [{name: u, user: {tokenFile: t}}], "
                         "contexts: [{name: y2, context: {cluster: c, user: u}}]}");
  const Path second = put("two/config", text_of("server: second", "username: unused"));
  ConfigSources sources{.env = {{"KUBECONFIG", fmt::format("{}::{}/absent:{}", first.string(),
                                                           dir.path().string(), second.string())}}};
  const Config config = load_config(sources).value();
  EXPECT_EQ(config.server.address.host, "second");
  EXPECT_EQ(config.token_file, dir.path() / "one/t");
  EXPECT_EQ(config.ns, "");
  sources.context = "x";
  EXPECT_EQ(load_config(sources).value().ns, "ns");
  sources.context = "z";
  EXPECT_TRUE(fails(load_config(sources), Code::kInvalid, "no context \"z\""));
}

TEST_F(KubeConfig, TakesTheFlagThenTheVariableThenThePodThenHome) {
  ConfigSources sources{.env = {{"HOME", dir.path()}}, .service_account = dir.path() / "account"};
  const auto host = [&] { return load_config(sources).value().server.address.host; };
  EXPECT_TRUE(fails(load_config(sources), Code::kNotFound, "not a pod"));
  sources.env.insert({{"KUBERNETES_SERVICE_HOST", "::1"}, {"KUBERNETES_SERVICE_PORT", "6443"}});
  EXPECT_TRUE(fails(load_config(sources), Code::kNotFound, "no service account token"));
  put(".kube/config", text_of("server: home", ""));
  EXPECT_EQ(host(), "home");
  for (const char* name : {"token", "ca.crt", "namespace"}) put(Path("account") / name, "own\n");
  EXPECT_EQ(host(), "::1");
  EXPECT_EQ(load_config(sources).value().ns, "own");
  sources.env["KUBECONFIG"] = dir.path() / "listed";
  EXPECT_TRUE(fails(load_config(sources), Code::kNotFound, "listed"));
  put("listed", text_of("server: listed", ""));
  EXPECT_EQ(host(), "listed");
  sources.kubeconfig = put("flag", text_of("server: flag", ""));
  EXPECT_EQ(host(), "flag");
}

TEST(KubeServer, ReadsUrls) {
  for (const auto& [url, meant] : StringMap{{"a:1", "https://a:1"},
                                            {"http://a", "http://a:80"},
                                            {"https://[::1]", "https://[::1]:443"},
                                            {"https://[::1]:2/x/y//", "https://[::1]:2/x/y"}}) {
    EXPECT_EQ(Server::parse(url).value().url(), meant);
  }
  for (const char* url :
       {"", "https://", "ftp://a", "https://u@a", "a:0", "a:99999", "a/?b", "a b"}) {
    EXPECT_TRUE(fails(Server::parse(url), Code::kInvalid)) << url;
  }
}

void gather_values(Json& value, std::vector<Json*>& all) {
  all.push_back(&value);
  if (value.is_object()) {
    for (auto& field : value.get_object()) gather_values(field.value(), all);
  } else if (value.is_array()) {
    for (Json& item : value.get_array()) gather_values(item, all);
  }
}

TEST_F(KubeConfig, NoDamageTurnsVerificationOffOrShowsASecret) {
  const Json whole = yaml(text_of("server: a, certificate-authority-data: Q0E=", "token: hush"));
  const JsonArray oddities = yaml("[null, true, 7, '', x, [], [[]], {}, {name: 1}]").get_array();
  EXPECT_TRUE(rc::check([&] {
    Json damaged = whole;
    for (int left = *rc::gen::inRange(0, 3); left > 0; --left) {
      std::vector<Json*> values;
      gather_values(damaged, values);
      *(*rc::gen::elementOf(values)) = oddities[*rc::gen::inRange<size_t>(0, oddities.size())];
    }
    std::string text = to_json(damaged);
    if (*rc::gen::inRange(0, 4) == 0) text.resize(*rc::gen::inRange<size_t>(0, text.size()));
    const Result<Config> config = load_config({.kubeconfig = put("config", text)});
    if (text == to_json(whole)) RC_ASSERT(config.value().token == "hush");
    if (config) {
      RC_ASSERT(config->tls.verify);
      RC_ASSERT(Server::parse(config->server.url()).value().url() == config->server.url());
    } else {
      RC_ASSERT(config.error().message.starts_with("kubeconfig"));
      RC_ASSERT(config.error().message.find("hush") == std::string::npos);
    }
  }));
}

TEST(KubeAnswers, WhatIsNestedTooDeeplyIsCutOutAndTheRestIsKept) {
  EXPECT_TRUE(rc::check([] {
    const auto text =
        *rc::gen::container<std::string>(rc::gen::elementOf(std::string("\\\"[]{}a")));
    const auto depth = *rc::gen::inRange<size_t>(kMaxJsonDepth, 10000);
    const std::string leaf = to_json(Json(text));
    const Json read = parse_answer(fmt::format("[{},{}{}{},{}]", leaf, std::string(depth, '['),
                                               leaf, std::string(depth, ']'), leaf))
                          .value();
    RC_ASSERT(JsonView(read).at(0).string() == text);
    RC_ASSERT(JsonView(read).at(2).string() == text);
    RC_ASSERT(to_json(read).find(kTooDeep) != std::string::npos);
  }));
}

}  // namespace
}  // namespace sandbar::kube

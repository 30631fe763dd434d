// Against the API server in $KUBECONFIG, as its administrator. It keeps to kinds of its own and to
// the namespace "other", which it empties, so Sandbar may be running there.
#include "objects/crd.h"
#include "store/cache.h"
#include "store/contract.h"
#include "store/driver.h"
#include "store/kube/cluster_events.h"
#include "store/kube/kube_store.h"
#include "store/lease.h"
#include "support/manifests.h"

namespace sandbar {
namespace {

const Kind& crds() { return kinds::at("apiextensions.k8s.io", "customresourcedefinitions"); }
const Kind& leases() { return kinds::at("coordination.k8s.io", "leases"); }

Kind claims_in(std::string group) {
  Kind kind = kinds::sandbox_claim();
  kind.group = std::move(group);
  // Or kubectl would take ours for the real one.
  kind.name = "Specimen";
  kind.plural = "specimens";
  kind.short_names.clear();
  return kind;
}

// One of which we know nothing but its names.
Kind foreign_kind(std::string group, const std::string& name, bool namespaced = true) {
  Kind kind{{"v1"}, std::move(group), name, to_lower(name) + "s"};
  kind.namespaced = namespaced;
  return kind;
}

kube::Config admin_config() {
  const char* file = std::getenv("KUBECONFIG");
  if (file == nullptr) throw std::runtime_error("KUBECONFIG must name a test cluster");
  kube::Config config = kube::load_own_config(file).value();
  if (config.server.address.host != "127.0.0.1") {
    throw std::runtime_error("the test cluster must be on loopback");
  }
  return config;
}

class ClusterBackend final : public StoreBackend {
 public:
  explicit ClusterBackend(net::Loop& loop)
      : client(kube::Client::make(loop, admin_config(), {.user_agent = "store-test/1"}).value()),
        loop_(loop),
        store_(kube::open_store(loop, *client)) {
    run_on(loop, prepare()).value();
  }

  Store& store() override { return *store_; }
  const Kind& claims() override { return claims_; }

  Task<Result<Json>> ask(std::string method, std::string target, std::string body = {}) const {
    kube::Request request{std::move(method), std::move(target), std::move(body)};
    kube::Reply reply = co_await client->send(std::move(request));
    co_return std::move(reply.body);
  }

  std::unique_ptr<kube::Client> client;

 private:
  Task<Result<>> prepare() {
    const Kind& namespaces = kinds::at("", "namespaces");
    const Kind accounts = foreign_kind("", "ServiceAccount");
    const Key other{"", "other"};
    const Key account{"other", "default"};
    const ListOptions all;
    for (const auto& [kind, object] :
         {std::pair(&crds(), crd_of(claims_)), std::pair(&namespaces, namespaces.make(other)),
          std::pair(&accounts, accounts.make(account))}) {
      const Result<ObjectPtr> made = co_await store_->create(*kind, object);
      if (!made.failed_with(Code::kAlreadyExists)) CO_TRY(made);
    }
    Result<Listing> left = co_await store_->list(claims_, all);
    while (left.failed_with(Code::kUnsupported)) {
      co_await sleep_for(loop_, 50ms);
      left = co_await store_->list(claims_, all);
    }
    CO_TRY(left);
    const DeleteOptions at_once{.grace_seconds = 0};
    const Json unheld = yaml("metadata: {finalizers: null}");
    for (const ObjectPtr& claim : left->items) {
      (void)co_await store_->remove(claims_, claim->key(), at_once);
      (void)co_await store_->patch(claims_, claim->key(), unheld);
    }
    const Key inside{"other", ""};
    for (const Kind* kind :
         {&kinds::pod(), &kinds::config_map(), &leases(), &kinds::at("", "events")}) {
      const std::string target = kube::path_of(*kind, inside) + "?gracePeriodSeconds=0";
      CO_TRY(co_await ask("DELETE", target));
    }
    co_return {};
  }

  net::Loop& loop_;
  Kind claims_ = claims_in("contract.sandbar.dev");
  std::unique_ptr<Store> store_;
};

class RealServer : public testing::Test, public LoopDriver {
 protected:
  ObjectPtr create(const Kind& kind, std::string name, std::string_view more = "{}") {
    return run(store.create(kind, with(kind.make({"other", std::move(name)}), more))).value();
  }
  void remove(const Kind& kind, std::string name) {
    (void)run(store.remove(kind, {"other", std::move(name)}, {}));
  }

  ClusterBackend backend{loop};
  Store& store = backend.store();
  const Kind& claims = backend.claims();
};

TEST_F(RealServer, ListsMoreThanAPageWithKindsFilledInAndNoManagedFields) {
  const auto make = [](Store& in, int number, int& made) -> Task<> {
    Object object = kinds::config_map().make({"other", fmt::format("map-{:03}", number)});
    object.set_label("many", "yes");
    const Result<ObjectPtr> outcome = co_await in.create(kinds::config_map(), std::move(object));
    EXPECT_TRUE(succeeds(outcome));
    ++made;
  };
  int made = 0;
  TaskGroup makers;
  for (int i = 0; i < 260; ++i) makers.spawn(make(store, i, made));
  ASSERT_TRUE(eventually([&] { return made == 260; }));
  const ListOptions many{.ns = "other", .labels = Selector::parse("many").value()};
  const Listing all = run(store.list(kinds::config_map(), many)).value();
  ASSERT_EQ(all.items.size(), 260U);
  const Object& last = *all.items.back();
  EXPECT_EQ(last.name(), "map-259");
  EXPECT_FALSE(last.metadata()["managedFields"].present());
  EXPECT_EQ(last.json(), run(store.get(kinds::config_map(), last.key())).value()->json());
}

TEST_F(RealServer, AnUpdateKeepsUnknownFieldsAndOthersManagedFields) {
  const std::string path = kube::path_of(leases(), {"other", ""});
  const Object theirs = with(leases().make({"other", "a"}), "spec: {leaseTransitions: 7}");
  ASSERT_TRUE(
      succeeds(run(backend.ask("POST", path + "?fieldManager=theirs", to_json(theirs.json())))));
  const ObjectPtr read = run(store.get(leases(), theirs.key())).value();
  ASSERT_TRUE(succeeds(run(store.update(leases(), with(*read, "metadata: {labels: {a: b}}")))));
  const Object raw(run(backend.ask("GET", path + "/a")).value());
  EXPECT_EQ(raw.spec()["leaseTransitions"].integer(), 7);
  std::set<std::string> managers;
  for (const JsonView entry : raw.metadata()["managedFields"].items()) {
    managers.insert(entry["manager"].string());
  }
  EXPECT_EQ(managers, (std::set<std::string>{"store-test", "theirs"}));
}

TEST_F(RealServer, ServesKindsWithoutANamespaceOrAName) {
  const auto narrow = kube::open_store(loop, *backend.client, "other");
  Cache namespaces(loop, *narrow, kinds::at("", "namespaces"));
  ASSERT_TRUE(eventually([&] { return namespaces.find({"", "kube-system"}) != nullptr; }));
  for (const ObjectPtr& map : run(narrow->list(kinds::config_map(), {})).value().items) {
    EXPECT_EQ(map->ns(), "other");
  }
  const Kind reviews = foreign_kind("authentication.k8s.io", "SelfSubjectReview", false);
  EXPECT_FALSE(create(reviews, "")->status()["userInfo"]["username"].text().empty());
}

TEST_F(RealServer, AWatchNamesAMissingCrdOnceAndStartsWhenItComes) {
  const Kind late = claims_in(random_name(loop, 8) + ".sandbar.dev");
  CapturedLog log;
  Cache cache(loop, store, late);
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(fails(run(store.list(late, {})), Code::kUnsupported, late.resource()));
  }
  EXPECT_EQ(log.lines_with("CRD is missing"), 1U);
  EXPECT_TRUE(fails(run(store.get(late, {"other", "a"})), Code::kUnsupported));
  const ObjectPtr crd = run(store.create(crds(), crd_of(late))).value();
  EXPECT_TRUE(eventually([&] { return cache.synced(); }));
  EXPECT_TRUE(succeeds(run(store.remove(crds(), crd->key(), {}))));
}

TEST_F(RealServer, AWatchNamesAMissingPermissionAndStartsWhenItComes) {
  const Kind roles = foreign_kind("rbac.authorization.k8s.io", "Role");
  const Kind bindings = foreign_kind("rbac.authorization.k8s.io", "RoleBinding");
  remove(roles, "reader");
  remove(bindings, "reader");
  const Object granted(
      run(backend.ask("POST", "/api/v1/namespaces/other/serviceaccounts/default/token", "{}"))
          .value());
  kube::Config config = admin_config();
  config.token = granted.status()["token"].text();
  config.tls.identity = {};
  const auto client = kube::Client::make(loop, config, {}).value();
  const auto restricted = kube::open_store(loop, *client, "other");

  CapturedLog log;
  Cache cache(loop, *restricted, kinds::config_map());
  ASSERT_TRUE(
      eventually([&] { return log.lines_with("RBAC permission to list configmaps") == 1; }));
  EXPECT_TRUE(fails(run(restricted->get(kinds::secret(), {"other", "a"})), Code::kForbidden,
                    "system:serviceaccount:other:default"));
  create(roles, "reader",
         "rules: [{apiGroups: [''], resources: [configmaps], verbs: [list, watch]}]");
  create(bindings, "reader",
         "{roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}, "
         "subjects: [{kind: ServiceAccount, name: default, namespace: other}]}");
  EXPECT_TRUE(eventually([&] { return cache.synced(); }));
}

TEST_F(RealServer, NamesATokenThatIsRefused) {
  kube::Config config = admin_config();
  config.token = "no-such-token";
  config.tls.identity = {};
  const auto client = kube::Client::make(loop, config, {}).value();
  EXPECT_TRUE(fails(run(kube::open_store(loop, *client)->list(claims, {})), Code::kUnavailable,
                    "refuses the token"));
}

TEST_F(RealServer, ALeaseChangesHandsAtOnceWhenItIsReleased) {
  const auto candidate = [&](std::string identity) {
    return LeaderElection::start(
        loop, store, {.key = {"other", "lead"}, .identity = std::move(identity), .duration = 1h},
        [this] { return sleep_for(loop, 1h); });
  };
  const auto first = candidate("first");
  ASSERT_TRUE(eventually([&] { return first->leading(); }));
  const auto second = candidate("second");
  TaskGroup leaving;
  leaving.spawn(first->resign());
  ASSERT_TRUE(eventually([&] { return second->leading(); }));
  const ObjectPtr lease = run(store.get(leases(), {"other", "lead"})).value();
  EXPECT_EQ(lease->spec()["holderIdentity"].text(), "second");
  EXPECT_EQ(lease->spec()["leaseTransitions"].integer(), 1);
}

TEST_F(RealServer, TakesAnEvent) {
  const ObjectPtr about = create(claims, "a", "spec: {templateName: t}");
  Cache written(loop, store, kinds::at("", "events"), {.ns = "other"});
  const auto events = kube::open_events(loop, store, "tester");
  for (int i = 0; i < 3; ++i)
    events->record(*about, Events::Type::kWarning, "Odd", "it is \xff odd");
  ASSERT_TRUE(eventually([&] { return !written.all().empty(); }));
  const Object& event = *written.all().begin()->second;
  EXPECT_EQ(event["involvedObject"]["uid"].text(), about->uid());
  EXPECT_EQ(event["count"].integer(), 3);
}

INSTANTIATE_TEST_SUITE_P(Kubernetes, StoreContract,
                         testing::Values(MakeStoreBackend([](net::Loop& loop) {
                           return std::make_unique<ClusterBackend>(loop);
                         })));

}  // namespace
}  // namespace sandbar

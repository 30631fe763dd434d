#include "store/contract.h"

#include "store/cache.h"
#include "store/driver.h"
#include "support/helpers.h"
#include "support/manifests.h"

namespace sandbar {
namespace {

class Driver : public LoopDriver {
 public:
  explicit Driver(const MakeStoreBackend& make)
      : backend(make(loop)), store(backend->store()), claims(backend->claims()) {}

  [[nodiscard]] Object a_claim(std::string name) const {
    return with(claims.make({"default", std::move(name)}), "spec: {templateName: t}");
  }
  ObjectPtr create(const Object& object) {
    const Kind& kind = object["kind"].text() == claims.name ? claims : *kinds::of(object).value();
    return run(store.create(kind, object)).value();
  }
  bool exists(const Kind& kind, const Key& key) { return run(store.get(kind, key)).has_value(); }
  testing::AssertionResult goes(const Kind& kind, const Key& key) {
    Cache cache(loop, store, kind, {.ns = key.ns});
    return eventually([&] { return cache.synced() && !cache.find(key); });
  }

  std::unique_ptr<StoreBackend> backend;
  Store& store;
  const Kind& claims;
};

Object a_pod() {
  return with(kinds::pod().make({"other", "pod"}),
              "spec: {nodeName: local, containers: [{name: a, image: b}]}");
}

TEST_P(StoreContract, CreateFillsInMetadataAndDefaultsAndDropsTheStatus) {
  Driver d(GetParam());
  const ObjectPtr made = d.create(with(d.a_claim("a"), "status: {phase: Completed}"));
  EXPECT_FALSE(made->uid().empty());
  EXPECT_GT(made->version(), 0U);
  EXPECT_EQ(made->generation(), 1);
  EXPECT_LT(std::chrono::abs(made->created() - d.loop.now()), 1h);
  EXPECT_EQ(made->spec()["replicas"].integer(), 1);
  EXPECT_FALSE(made->status().present());
  EXPECT_EQ(d.run(d.store.get(d.claims, made->key())).value()->json(), made->json());
  EXPECT_TRUE(fails(d.run(d.store.create(d.claims, d.a_claim("a"))), Code::kAlreadyExists));
}

TEST_P(StoreContract, GeneratesNames) {
  Driver d(GetParam());
  const Object nameless = with(d.a_claim("a"), "metadata: {name: null, generateName: box-}");
  const ObjectPtr first = d.create(nameless);
  EXPECT_TRUE(first->name().starts_with("box-"));
  EXPECT_NE(first->name(), d.create(nameless)->name());
}

TEST_P(StoreContract, RefusesWhatTheSchemaDoes) {
  Driver d(GetParam());
  EXPECT_TRUE(
      fails(d.run(d.store.create(d.claims, with(d.a_claim("a"), "spec: {templateName: null}"))),
            Code::kInvalid, "spec.templateName"));
  EXPECT_FALSE(d.exists(d.claims, {"default", "a"}));
}

TEST_P(StoreContract, HoldsMetadataToTheRules) {
  Driver d(GetParam());
  const auto owners = [](std::string_view first, std::string_view second) {
    return fmt::format(
        "ownerReferences: [{{apiVersion: v1, kind: Pod, {}}}, {{apiVersion: v1, kind: Pod, {}}}]",
        first, second);
  };
  const std::pair<std::string, std::string_view> refused[] = {
      {"labels: {Example.com/a: b}", "metadata.labels"},
      {"finalizers: [not a name]", "metadata.finalizers"},
      {"finalizers: [orphan, foregroundDeletion]", "metadata.finalizers"},
      {owners("name: a, uid: a", "name: b, uid: ''"), "metadata.ownerReferences"},
      {owners("name: a, uid: a, controller: true", "name: b, uid: b, controller: true"),
       "metadata.ownerReferences"}};
  for (const auto& [fields, path] : refused) {
    const Object object = with(d.a_claim("a"), fmt::format("metadata: {{{}}}", fields));
    EXPECT_TRUE(fails(d.run(d.store.create(d.claims, object)), Code::kInvalid, path)) << fields;
  }
  const Object allowed =
      with(d.a_claim("b"), "metadata: {annotations: {Example.com/a: b}, selfLink: /old}");
  EXPECT_TRUE(succeeds(d.run(d.store.create(d.claims, allowed))));
}

TEST_P(StoreContract, HoldsSecretsAndConfigMapsToTheRules) {
  Driver d(GetParam());
  const ObjectPtr secret =
      d.create(with(kinds::secret().make({"other", "wrapped"}), R"(data: {a: "YWJj\nZGVm\n"})"));
  EXPECT_EQ((*secret)["data"]["a"].text(), "YWJjZGVm");
  EXPECT_TRUE(fails(d.run(d.store.patch(kinds::secret(), secret->key(), yaml("type: a.b/c"))),
                    Code::kInvalid, "type"));
  EXPECT_TRUE(succeeds(d.run(d.store.remove(kinds::secret(), secret->key(), {}))));
  const Object twice =
      with(kinds::config_map().make({"other", "twice"}), "{data: {a: b}, binaryData: {a: YWJj}}");
  EXPECT_TRUE(fails(d.run(d.store.create(kinds::config_map(), twice)), Code::kInvalid, "data"));
}

TEST_P(StoreContract, WhatIsAbsentIsNotFound) {
  Driver d(GetParam());
  const Key key{"default", "absent"};
  const Object absent = with(d.a_claim("absent"), "metadata: {resourceVersion: '1'}");
  EXPECT_TRUE(fails(d.run(d.store.get(d.claims, key)), Code::kNotFound, "absent"));
  EXPECT_TRUE(fails(d.run(d.store.update(d.claims, absent)), Code::kNotFound));
  EXPECT_TRUE(fails(d.run(d.store.patch(d.claims, key, JsonObject())), Code::kNotFound));
  EXPECT_TRUE(fails(d.run(d.store.remove(d.claims, key, {})), Code::kNotFound));
}

TEST_P(StoreContract, OfTwoWritersFromOneVersionOneWins) {
  Driver d(GetParam());
  const ObjectPtr read = d.create(d.a_claim("a"));
  const Object mine = with(*read, "metadata: {labels: {owner: me}}");
  EXPECT_GT(d.run(d.store.update(d.claims, mine)).value()->version(), read->version());
  EXPECT_TRUE(fails(d.run(d.store.update(d.claims, mine)), Code::kConflict));
  EXPECT_TRUE(fails(d.run(d.store.update_status(d.claims, mine)), Code::kConflict));
  EXPECT_TRUE(fails(d.run(d.store.patch(d.claims, read->key(), mine.json())), Code::kConflict));
  EXPECT_TRUE(fails(d.run(d.store.remove(d.claims, read->key(), {.version = read->version()})),
                    Code::kConflict));
  EXPECT_TRUE(
      fails(d.run(d.store.remove(d.claims, read->key(), {.uid = "another"})), Code::kConflict));
  EXPECT_TRUE(
      fails(d.run(d.store.update(d.claims, d.a_claim("a"))), Code::kInvalid, "resourceVersion"));
}

TEST_P(StoreContract, SpecAndStatusAreWrittenApartAndOnlyTheSpecIsAGeneration) {
  Driver d(GetParam());
  constexpr std::string_view kBoth = "{spec: {claimTimeout: 5s}, status: {phase: Claiming}}";
  ObjectPtr now = d.create(d.a_claim("a"));
  now = d.run(d.store.update_status(d.claims, with(*now, kBoth))).value();
  EXPECT_EQ(now->spec()["claimTimeout"].text(), "1m");
  EXPECT_EQ(now->status()["phase"].text(), "Claiming");
  now = d.run(d.store.update(d.claims, with(*now, "metadata: {labels: {a: b}}"))).value();
  EXPECT_EQ(now->generation(), 1);
  now = d.run(d.store.update(d.claims, with(with(*now, kBoth), "status: null"))).value();
  EXPECT_EQ(now->generation(), 2);
  EXPECT_EQ(now->status()["phase"].text(), "Claiming");
}

TEST_P(StoreContract, AWriteThatChangesNothingKeepsTheVersion) {
  Driver d(GetParam());
  const ObjectPtr made = d.create(d.a_claim("a"));
  EXPECT_EQ(d.run(d.store.update(d.claims, *made)).value()->version(), made->version());
  EXPECT_EQ(
      d.run(d.store.patch(d.claims, made->key(), yaml("spec: {replicas: 1}"))).value()->version(),
      made->version());
}

TEST_P(StoreContract, PatchesMerge) {
  Driver d(GetParam());
  const ObjectPtr made = d.create(with(d.a_claim("a"), "metadata: {labels: {a: '1', b: '2'}}"));
  const auto patched =
      d.run(d.store.patch(d.claims, made->key(), yaml("metadata: {labels: {a: null, c: '3'}}")));
  EXPECT_EQ(patched.value()->metadata()["labels"].json(), yaml("{b: '2', c: '3'}"));
}

TEST_P(StoreContract, ListsByNamespaceAndLabelInOrder) {
  Driver d(GetParam());
  d.create(with(d.a_claim("b"), "metadata: {labels: {app: web}}"));
  d.create(d.a_claim("a"));
  const ObjectPtr last =
      d.create(with(d.a_claim("a"), "metadata: {namespace: other, labels: {app: web}}"));
  const auto keys = [&](ListOptions options) {
    const Listing listing = d.run(d.store.list(d.claims, std::move(options))).value();
    EXPECT_GE(listing.version, last->version());
    std::string text;
    for (const ObjectPtr& item : listing.items) text += item->key().to_string() + " ";
    return text;
  };
  EXPECT_EQ(keys({}), "default/a default/b other/a ");
  EXPECT_EQ(keys({.ns = "default"}), "default/a default/b ");
  EXPECT_EQ(keys({.labels = Selector::parse("app=web").value()}), "default/b other/a ");
  d.create(with(d.a_claim("c"), "metadata: {labels: {rank: '10', tier: ''}}"));
  EXPECT_EQ(keys({.labels = Selector::parse("rank>9,rank<11,tier in ()").value()}), "default/c ");
}

TEST_P(StoreContract, AFinalizerHoldsAnObjectUntilItIsTakenOff) {
  Driver d(GetParam());
  const Key key =
      d.create(with(d.a_claim("a"), "metadata: {finalizers: [sandbar.dev/hold]}"))->key();
  ASSERT_TRUE(succeeds(d.run(d.store.remove(d.claims, key, {}))));
  const ObjectPtr marked = d.run(d.store.get(d.claims, key)).value();
  EXPECT_TRUE(marked->deleting());
  EXPECT_EQ(marked->generation(), 2);
  EXPECT_TRUE(fails(d.run(d.store.patch(d.claims, key, yaml("metadata: {finalizers: [a.b/late]}"))),
                    Code::kInvalid, "metadata.finalizers"));
  ASSERT_TRUE(succeeds(d.run(d.store.patch(d.claims, key, yaml("metadata: {finalizers: null}")))));
  EXPECT_FALSE(d.exists(d.claims, key));
}

TEST_P(StoreContract, APodHasItsGrace) {
  Driver d(GetParam());
  const Key key = d.create(a_pod())->key();
  ASSERT_TRUE(succeeds(d.run(d.store.remove(kinds::pod(), key, {}))));
  const ObjectPtr marked = d.run(d.store.get(kinds::pod(), key)).value();
  EXPECT_EQ(marked->metadata()["deletionGracePeriodSeconds"].integer(), 30);
  ASSERT_TRUE(succeeds(d.run(d.store.remove(kinds::pod(), key, {.grace_seconds = 0}))));
  EXPECT_FALSE(d.exists(kinds::pod(), key));
}

// Of a built-in kind, since a cluster's collector takes half a minute to learn of a new one.
ObjectPtr owned_by(Driver& d, const ObjectPtr& owner, std::string name,
                   std::string_view more = "{}") {
  Object object = with(kinds::config_map().make({"other", std::move(name)}), more);
  if (owner) object.set_controller(*owner);
  return d.create(object);
}

TEST_P(StoreContract, WhatIsOwnedFollowsItsOwnerUnlessItWasReleased) {
  Driver d(GetParam());
  const Kind& maps = kinds::config_map();
  const ObjectPtr owner = owned_by(d, nullptr, "owner");
  const ObjectPtr grandchild = owned_by(d, owned_by(d, owner, "child"), "grandchild");
  const Key released = owned_by(d, owner, "released")->key();
  ASSERT_TRUE(
      succeeds(d.run(d.store.patch(maps, released, yaml("metadata: {ownerReferences: null}")))));
  ASSERT_TRUE(succeeds(d.run(d.store.remove(maps, owner->key(), {}))));
  EXPECT_TRUE(d.goes(maps, grandchild->key()));
  EXPECT_TRUE(d.goes(maps, owned_by(d, owner, "late")->key()));
  EXPECT_TRUE(d.exists(maps, released));
}

// A cluster's collector hears of all in order, so it has then heard of what was made before.
void await_collector(Driver& d) {
  const ObjectPtr other = owned_by(d, nullptr, "other");
  const Key later = owned_by(d, other, "later")->key();
  ASSERT_TRUE(succeeds(d.run(d.store.remove(kinds::config_map(), other->key(), {}))));
  ASSERT_TRUE(d.goes(kinds::config_map(), later));
}

TEST_P(StoreContract, TheFinalizerOrphanLetsGoOfWhatIsOwned) {
  Driver d(GetParam());
  const Kind& maps = kinds::config_map();
  const ObjectPtr owner = owned_by(d, nullptr, "owner", "metadata: {finalizers: [orphan]}");
  const Key child = owned_by(d, owner, "child")->key();
  await_collector(d);
  ASSERT_TRUE(succeeds(d.run(d.store.remove(maps, owner->key(), {}))));
  ASSERT_TRUE(d.goes(maps, owner->key()));
  EXPECT_FALSE(d.run(d.store.get(maps, child)).value()->metadata()["ownerReferences"].present());
}

TEST_P(StoreContract, WhatHasAnotherOwnerOrDoesNotBlockHoldsUpNoForegroundDeletion) {
  Driver d(GetParam());
  const Kind& maps = kinds::config_map();
  const ObjectPtr owner = owned_by(d, nullptr, "owner");
  const ObjectPtr second = owned_by(d, nullptr, "second");
  const auto reference = [](const ObjectPtr& to, bool blocks) {
    return fmt::format(
        "{{apiVersion: v1, kind: ConfigMap, name: {}, uid: '{}', "
        "blockOwnerDeletion: {}}}",
        to->name(), to->uid(), blocks);
  };
  const Key shared = owned_by(d, nullptr, "shared",
                              fmt::format("metadata: {{ownerReferences: [{}, {}]}}",
                                          reference(owner, true), reference(second, true)))
                         ->key();
  const Key loose = owned_by(d, nullptr, "loose",
                             fmt::format("metadata: {{finalizers: [a.b/c], ownerReferences: [{}]}}",
                                         reference(owner, false)))
                        ->key();
  await_collector(d);
  Cache cache(d.loop, d.store, maps, {.ns = "other"});
  ASSERT_TRUE(succeeds(d.run(d.store.remove(maps, owner->key(), {.foreground = true}))));
  EXPECT_TRUE(d.goes(maps, owner->key()));
  EXPECT_EQ(d.run(d.store.get(maps, shared)).value()->metadata()["ownerReferences"].items().size(),
            1U);
  EXPECT_TRUE(d.eventually([&] { return cache.find(loose) && cache.find(loose)->deleting(); }));
  ASSERT_TRUE(succeeds(d.run(d.store.patch(maps, loose, yaml("metadata: {finalizers: null}")))));
}

TEST_P(StoreContract, AnOwnerRemovedInTheForegroundOutlastsWhatItOwns) {
  Driver d(GetParam());
  const Kind& maps = kinds::config_map();
  const ObjectPtr owner = owned_by(d, nullptr, "owner");
  const Key child =
      owned_by(d, owner, "child", "metadata: {finalizers: [sandbar.dev/hold]}")->key();
  await_collector(d);

  Cache cache(d.loop, d.store, maps, {.ns = "other"});
  ASSERT_TRUE(succeeds(d.run(d.store.remove(maps, owner->key(), {.foreground = true}))));
  EXPECT_TRUE(d.eventually([&] { return cache.find(child) && cache.find(child)->deleting(); }));
  EXPECT_TRUE(d.run(d.store.get(maps, owner->key())).value()->deleting());
  ASSERT_TRUE(succeeds(d.run(d.store.patch(maps, child, yaml("metadata: {finalizers: null}")))));
  EXPECT_TRUE(d.goes(maps, owner->key()));
}

TEST_P(StoreContract, AWatchOfASelectionSeesObjectsEnterAndLeaveIt) {
  Driver d(GetParam());
  const auto paint = [&](const Key& key, std::string_view colour) {
    const Json patch = yaml(fmt::format("metadata: {{labels: {{colour: {}}}}}", colour));
    return d.run(d.store.patch(d.claims, key, patch)).value()->version();
  };
  std::string seen;
  uint64_t version = 0;
  const auto note = [&](std::string_view what, const ObjectPtr& object) {
    version = object->version();
    seen += fmt::format("{}{} ", what, object->name());
  };
  const Key a = d.create(d.a_claim("a"))->key();
  const Key elsewhere = d.create(with(d.a_claim("b"), "metadata: {namespace: other}"))->key();
  const Subscription watch = d.store.watch(
      d.claims,
      {.ns = "default", .labels = Selector::parse("colour in (red, pink),!hidden").value()},
      {[&](const Listing& all) { seen += fmt::format("={} ", all.items.size()); },
       std::bind_front(note, "+"), std::bind_front(note, "-")});
  ASSERT_TRUE(d.eventually([&] { return !seen.empty(); }));
  paint(elsewhere, "red");
  for (const char* colour : {"blue", "red", "pink"}) paint(a, colour);
  const uint64_t left = paint(a, "green");
  ASSERT_TRUE(d.eventually([&] { return seen.ends_with("-a "); }));
  EXPECT_EQ(seen, "=0 +a +a -a ");
  EXPECT_EQ(version, left);
}

TEST_P(StoreContract, SelectsByName) {
  Driver d(GetParam());
  d.create(d.a_claim("a"));
  Cache one(d.loop, d.store, d.claims, {.ns = "default", .name = "b"});
  ASSERT_TRUE(d.eventually([&] { return one.synced(); }));
  d.create(d.a_claim("c"));
  const Key b = d.create(d.a_claim("b"))->key();
  ASSERT_TRUE(d.eventually([&] { return one.find(b) != nullptr; }));
  EXPECT_EQ(one.all().size(), 1U);
  EXPECT_EQ(d.run(d.store.list(d.claims, {.name = "a"})).value().items.size(), 1U);
  EXPECT_EQ(d.run(d.store.list(d.claims, {.name = "a,b=c"})).value().items.size(), 0U);
}

TEST_P(StoreContract, ANameCannotMeanAnotherPlace) {
  Driver d(GetParam());
  const Key key = d.create(d.a_claim("a"))->key();
  for (const Key& odd : std::vector<Key>{{"default", ""},
                                         {"", "a"},
                                         {"default", ".."},
                                         {"default", "a/status"},
                                         {"default", "a?x"},
                                         {"default", "%61"}}) {
    EXPECT_TRUE(fails(d.run(d.store.get(d.claims, odd)), Code::kNotFound)) << odd.to_string();
    EXPECT_TRUE(fails(d.run(d.store.remove(d.claims, odd, {})), Code::kNotFound))
        << odd.to_string();
  }
  EXPECT_TRUE(d.exists(d.claims, key));
}

TEST_P(StoreContract, ACacheShowsAtOnceThatTheLastFinalizerIsOff) {
  Driver d(GetParam());
  const ObjectPtr made =
      d.create(with(d.a_claim("a"), "metadata: {finalizers: [sandbar.dev/hold]}"));
  const Key key = made->key();
  ASSERT_TRUE(succeeds(d.run(d.store.remove(d.claims, key, {}))));
  Cache cache(d.loop, d.store, d.claims);
  ASSERT_TRUE(d.eventually([&] { return cache.synced(); }));
  ASSERT_TRUE(
      succeeds(d.run(cache.update(with(*cache.find(key), "metadata: {finalizers: null}")))));
  EXPECT_TRUE(!cache.find(key) || cache.find(key)->metadata()["finalizers"].items().empty());
  EXPECT_TRUE(d.eventually([&] { return !cache.find(key); }));
}

TEST_P(StoreContract, ACacheShowsAtOnceThatAPodIsBeingDeleted) {
  Driver d(GetParam());
  Cache cache(d.loop, d.store, kinds::pod(), {.ns = "other"});
  const ObjectPtr pod = d.run(cache.create(a_pod())).value();
  ASSERT_TRUE(succeeds(d.run(cache.remove(pod))));
  EXPECT_TRUE(cache.find(pod->key())->deleting());
  EXPECT_EQ(cache.find(pod->key())->metadata()["deletionGracePeriodSeconds"].integer(), 30);
  ASSERT_TRUE(succeeds(d.run(cache.remove(pod, {.grace_seconds = 0}))));
  EXPECT_TRUE(d.eventually([&] { return cache.all().empty(); }));
}

TEST_P(StoreContract, AWatchGivesWhatIsThereAndThenEachChangeInOrder) {
  Driver d(GetParam());
  d.create(d.a_claim("first"));
  std::string seen;
  uint64_t version = 0;
  const auto note = [&](std::string_view what, const ObjectPtr& object) {
    EXPECT_GT(object->version(), std::exchange(version, object->version()));
    seen += fmt::format("{}{} ", what, object->name());
  };
  Subscription watch = d.store.watch(d.claims, {},
                                     {[&](const Listing& all) { note("=", all.items.at(0)); },
                                      std::bind_front(note, "+"), std::bind_front(note, "-")});
  EXPECT_EQ(seen, "");
  ASSERT_TRUE(d.eventually([&] { return !seen.empty(); }));
  const Key key = d.create(d.a_claim("second"))->key();
  ASSERT_TRUE(succeeds(d.run(d.store.patch(d.claims, key, yaml("metadata: {labels: {a: b}}")))));
  ASSERT_TRUE(succeeds(d.run(d.store.remove(d.claims, key, {}))));
  ASSERT_TRUE(d.eventually([&] { return seen.ends_with("-second "); }));

  watch = {};
  const Key third = d.create(d.a_claim("third"))->key();
  ASSERT_TRUE(succeeds(d.run(d.store.remove(d.claims, third, {}))));
  ASSERT_TRUE(d.goes(d.claims, third));
  EXPECT_EQ(seen, "=first +second +second -second ");
}

}  // namespace
}  // namespace sandbar

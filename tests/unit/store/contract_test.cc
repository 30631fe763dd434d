#include "store/contract.h"

#include "store/cache.h"
#include "support/helpers.h"
#include "support/manifests.h"

namespace sandbar {
namespace {

// Makes a store's calls synchronous, on a real loop.
class Driver {
 public:
  explicit Driver(const MakeStoreBackend& make) : backend(make(loop)), store(backend->store()) {}

  template <class T>
  Result<T> run(Task<Result<T>> task) {
    Result<T> outcome;
    TaskGroup group;
    group.spawn(keep(with_timeout(loop, 30s, "the test's step", std::move(task)), outcome));
    loop.run();
    return outcome;
  }

  testing::AssertionResult eventually(const std::function<bool()>& holds) {
    return succeeds(run(poll(holds)));
  }

  ObjectPtr create(const Object& object) {
    return run(store.create(*kinds::of(object).value(), object)).value();
  }
  bool exists(const Kind& kind, const Key& key) { return run(store.get(kind, key)).has_value(); }
  testing::AssertionResult goes(const Kind& kind, const Key& key) {
    Cache cache(loop, store, kind);
    return eventually([&] { return cache.synced() && !cache.find(key); });
  }

  net::Loop loop;
  std::unique_ptr<StoreBackend> backend;
  Store& store;

 private:
  template <class T>
  Task<> keep(Task<Result<T>> task, Result<T>& outcome) {
    co_await next_turn(loop);
    outcome = co_await task;
    loop.stop();
  }
  Task<Result<>> poll(const std::function<bool()>& holds) {
    while (!holds()) co_await sleep_for(loop, 1ms);
    co_return Result<>();
  }
};

Object a_claim(std::string_view name) {
  return kruise_object("SandboxClaim", name, "templateName: t");
}

Object a_pod() {
  return with(kinds::pod().make({"default", "pod"}),
              "spec: {nodeName: local, containers: [{name: a, image: b}]}");
}

const Kind& claims() { return kinds::sandbox_claim(); }

TEST_P(StoreContract, CreateFillsInMetadataAndDefaultsAndDropsTheStatus) {
  Driver d(GetParam());
  const ObjectPtr made = d.create(with(a_claim("a"), "status: {phase: Completed}"));
  EXPECT_FALSE(made->uid().empty());
  EXPECT_GT(made->version(), 0U);
  EXPECT_EQ(made->generation(), 1);
  EXPECT_LT(std::chrono::abs(made->created() - d.loop.now()), 1h);
  EXPECT_EQ(made->spec()["replicas"].integer(), 1);
  EXPECT_FALSE(made->status().present());
  EXPECT_EQ(d.run(d.store.get(claims(), made->key())).value()->json(), made->json());
  EXPECT_TRUE(fails(d.run(d.store.create(claims(), a_claim("a"))), Code::kAlreadyExists));
}

TEST_P(StoreContract, GeneratesNames) {
  Driver d(GetParam());
  const Object nameless = with(a_claim("a"), "metadata: {name: null, generateName: box-}");
  const ObjectPtr first = d.create(nameless);
  EXPECT_TRUE(first->name().starts_with("box-"));
  EXPECT_NE(first->name(), d.create(nameless)->name());
}

TEST_P(StoreContract, RefusesWhatTheSchemaDoes) {
  Driver d(GetParam());
  EXPECT_TRUE(
      fails(d.run(d.store.create(claims(), with(a_claim("a"), "spec: {templateName: null}"))),
            Code::kInvalid, "spec.templateName"));
  EXPECT_FALSE(d.exists(claims(), {"default", "a"}));
}

TEST_P(StoreContract, WhatIsAbsentIsNotFound) {
  Driver d(GetParam());
  const Key key{"default", "absent"};
  const Object absent = with(a_claim("absent"), "metadata: {resourceVersion: '1'}");
  EXPECT_TRUE(fails(d.run(d.store.get(claims(), key)), Code::kNotFound, "absent"));
  EXPECT_TRUE(fails(d.run(d.store.update(claims(), absent)), Code::kNotFound));
  EXPECT_TRUE(fails(d.run(d.store.patch(claims(), key, JsonObject())), Code::kNotFound));
  EXPECT_TRUE(fails(d.run(d.store.remove(claims(), key, {})), Code::kNotFound));
}

TEST_P(StoreContract, OfTwoWritersFromOneVersionOneWins) {
  Driver d(GetParam());
  const ObjectPtr read = d.create(a_claim("a"));
  const Object mine = with(*read, "metadata: {labels: {owner: me}}");
  EXPECT_GT(d.run(d.store.update(claims(), mine)).value()->version(), read->version());
  EXPECT_TRUE(fails(d.run(d.store.update(claims(), mine)), Code::kConflict));
  EXPECT_TRUE(fails(d.run(d.store.update_status(claims(), mine)), Code::kConflict));
  EXPECT_TRUE(fails(d.run(d.store.patch(claims(), read->key(), mine.json())), Code::kConflict));
  EXPECT_TRUE(fails(d.run(d.store.remove(claims(), read->key(), {.version = read->version()})),
                    Code::kConflict));
  EXPECT_TRUE(
      fails(d.run(d.store.remove(claims(), read->key(), {.uid = "another"})), Code::kConflict));
  EXPECT_TRUE(
      fails(d.run(d.store.update(claims(), a_claim("a"))), Code::kInvalid, "resourceVersion"));
}

TEST_P(StoreContract, SpecAndStatusAreWrittenApartAndOnlyTheSpecIsAGeneration) {
  Driver d(GetParam());
  constexpr std::string_view kBoth = "{spec: {claimTimeout: 5s}, status: {phase: Claiming}}";
  ObjectPtr now = d.create(a_claim("a"));
  now = d.run(d.store.update_status(claims(), with(*now, kBoth))).value();
  EXPECT_EQ(now->spec()["claimTimeout"].text(), "1m");
  EXPECT_EQ(now->status()["phase"].text(), "Claiming");
  now = d.run(d.store.update(claims(), with(*now, "metadata: {labels: {a: b}}"))).value();
  EXPECT_EQ(now->generation(), 1);
  now = d.run(d.store.update(claims(), with(with(*now, kBoth), "status: null"))).value();
  EXPECT_EQ(now->generation(), 2);
  EXPECT_EQ(now->status()["phase"].text(), "Claiming");
}

TEST_P(StoreContract, AWriteThatChangesNothingKeepsTheVersion) {
  Driver d(GetParam());
  const ObjectPtr made = d.create(a_claim("a"));
  EXPECT_EQ(d.run(d.store.update(claims(), *made)).value()->version(), made->version());
  EXPECT_EQ(
      d.run(d.store.patch(claims(), made->key(), yaml("spec: {replicas: 1}"))).value()->version(),
      made->version());
}

TEST_P(StoreContract, PatchesMerge) {
  Driver d(GetParam());
  const ObjectPtr made = d.create(with(a_claim("a"), "metadata: {labels: {a: '1', b: '2'}}"));
  const auto patched =
      d.run(d.store.patch(claims(), made->key(), yaml("metadata: {labels: {a: null, c: '3'}}")));
  EXPECT_EQ(patched.value()->metadata()["labels"].json(), yaml("{b: '2', c: '3'}"));
}

TEST_P(StoreContract, ListsByNamespaceAndLabelInOrder) {
  Driver d(GetParam());
  d.create(with(a_claim("b"), "metadata: {labels: {app: web}}"));
  d.create(a_claim("a"));
  const ObjectPtr last =
      d.create(with(a_claim("a"), "metadata: {namespace: other, labels: {app: web}}"));
  const auto keys = [&](ListOptions options) {
    const Listing listing = d.run(d.store.list(claims(), std::move(options))).value();
    EXPECT_GE(listing.version, last->version());
    std::string text;
    for (const ObjectPtr& item : listing.items) text += item->key().to_string() + " ";
    return text;
  };
  EXPECT_EQ(keys({}), "default/a default/b other/a ");
  EXPECT_EQ(keys({.ns = "default"}), "default/a default/b ");
  EXPECT_EQ(keys({.labels = Selector::parse("app=web").value()}), "default/b other/a ");
}

TEST_P(StoreContract, AFinalizerHoldsAnObjectUntilItIsTakenOff) {
  Driver d(GetParam());
  const Key key = d.create(with(a_claim("a"), "metadata: {finalizers: [sandbar.dev/hold]}"))->key();
  ASSERT_TRUE(succeeds(d.run(d.store.remove(claims(), key, {}))));
  EXPECT_TRUE(d.run(d.store.get(claims(), key)).value()->deleting());
  ASSERT_TRUE(succeeds(d.run(d.store.patch(claims(), key, yaml("metadata: {finalizers: null}")))));
  EXPECT_FALSE(d.exists(claims(), key));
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

TEST_P(StoreContract, WhatIsOwnedFollowsItsOwnerUnlessItWasReleased) {
  Driver d(GetParam());
  const auto owned_by = [&](const ObjectPtr& owner, std::string_view name) {
    Object object = a_claim(name);
    object.set_controller(*owner);
    return d.create(object);
  };
  const ObjectPtr owner = d.create(a_claim("owner"));
  const ObjectPtr grandchild = owned_by(owned_by(owner, "child"), "grandchild");
  const Key released = owned_by(owner, "released")->key();
  ASSERT_TRUE(succeeds(
      d.run(d.store.patch(claims(), released, yaml("metadata: {ownerReferences: null}")))));
  ASSERT_TRUE(succeeds(d.run(d.store.remove(claims(), owner->key(), {}))));
  EXPECT_TRUE(d.goes(claims(), grandchild->key()));
  EXPECT_TRUE(d.goes(claims(), owned_by(owner, "late")->key()));
  EXPECT_TRUE(d.exists(claims(), released));
}

TEST_P(StoreContract, AWatchGivesWhatIsThereAndThenEachChangeInOrder) {
  Driver d(GetParam());
  d.create(a_claim("first"));
  std::string seen;
  uint64_t version = 0;
  const auto note = [&](std::string_view what, const ObjectPtr& object) {
    EXPECT_GT(object->version(), std::exchange(version, object->version()));
    seen += fmt::format("{}{} ", what, object->name());
  };
  Subscription watch = d.store.watch(claims(), {},
                                     {[&](const Listing& all) { note("=", all.items.at(0)); },
                                      std::bind_front(note, "+"), std::bind_front(note, "-")});
  EXPECT_EQ(seen, "");
  ASSERT_TRUE(d.eventually([&] { return !seen.empty(); }));
  const Key key = d.create(a_claim("second"))->key();
  ASSERT_TRUE(succeeds(d.run(d.store.patch(claims(), key, yaml("metadata: {labels: {a: b}}")))));
  ASSERT_TRUE(succeeds(d.run(d.store.remove(claims(), key, {}))));
  ASSERT_TRUE(d.eventually([&] { return seen.ends_with("-second "); }));

  watch = {};
  const Key third = d.create(a_claim("third"))->key();
  ASSERT_TRUE(succeeds(d.run(d.store.remove(claims(), third, {}))));
  ASSERT_TRUE(d.goes(claims(), third));
  EXPECT_EQ(seen, "=first +second +second -second ");
}

}  // namespace
}  // namespace sandbar

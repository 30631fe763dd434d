#include "store/lease.h"

#include "store/embedded/embedded_store.h"
#include "store/kube/cluster_events.h"
#include "support/helpers.h"
#include "support/manifests.h"
#include "support/virtual_executor.h"

namespace sandbar {
namespace {

// One process's way to the embedded store, with faults. That store has no Lease or Event, so each
// object is kept as text in a ConfigMap.
class FaultyLink final : public Store {
 public:
  FaultyLink(Executor& executor, Store& real) : executor_(executor), real_(real) {}

  Task<Result<ObjectPtr>> get(const Kind& /*kind*/, Key key) override {
    return pass(real_.get(maps_, std::move(key)));
  }
  Task<Result<Listing>> list(const Kind& /*kind*/, ListOptions options) override {
    CO_TRY_ASSIGN(Listing all, co_await real_.list(maps_, std::move(options)));
    for (ObjectPtr& item : all.items) item = unpack(*item);
    co_return all;
  }
  Subscription watch(const Kind& /*kind*/, ListOptions options, Watcher watcher) override {
    const auto replaced = [watcher](Listing all) {
      for (ObjectPtr& item : all.items) item = unpack(*item);
      watcher.replaced(all);
    };
    const auto relay = [this](const auto& to, const ObjectPtr& object) {
      if (!deaf) to(unpack(*object));
    };
    return real_.watch(maps_, std::move(options),
                       {replaced, std::bind_front(relay, watcher.written),
                        std::bind_front(relay, watcher.removed)});
  }
  Task<Result<ObjectPtr>> create(const Kind& /*kind*/, Object object) override {
    ++writes;
    return pass(real_.create(maps_, pack(object)));
  }
  Task<Result<ObjectPtr>> update(const Kind& /*kind*/, Object object) override {
    ++writes;
    return pass(real_.update(maps_, pack(object)));
  }
  Task<Result<ObjectPtr>> update_status(const Kind& /*kind*/, Object /*object*/) override {
    co_return Error{Code::kUnsupported};
  }
  Task<Result<ObjectPtr>> patch(const Kind& kind, Key key, Json patch) override {
    CO_TRY_ASSIGN(const ObjectPtr found, co_await get(kind, std::move(key)));
    Object patched = *found;
    merge_patch(patched.json(), patch);
    co_return co_await update(kind, std::move(patched));
  }
  Task<Result<>> remove(const Kind& /*kind*/, Key key, DeleteOptions options) override {
    return real_.remove(maps_, std::move(key), std::move(options));
  }

  Duration way_there{};
  Duration way_back{};
  bool down = false;
  bool deaf = false;  // Its watches hear nothing more.
  int writes = 0;

 private:
  [[nodiscard]] Object pack(const Object& object) const {
    Object map = maps_.make(object.key());
    place(map.json(), {"metadata"}) = object.metadata().json();
    place(map.json(), {"data", "text"}) = to_json(object.json());
    return map;
  }
  static ObjectPtr unpack(const Object& map) {
    auto object = std::make_shared<Object>(json(map["data"]["text"].text()));
    place(object->json(), {"metadata"}) = map.metadata().json();
    return object;
  }
  Task<Result<ObjectPtr>> pass(Task<Result<ObjectPtr>> call) {
    co_await sleep_for(executor_, way_there);
    if (down) co_return fail(Code::kUnavailable, "the link is down");
    CO_TRY_ASSIGN(const ObjectPtr map, co_await call);
    co_await sleep_for(executor_, way_back);
    co_return unpack(*map);
  }

  Executor& executor_;
  Store& real_;
  const Kind& maps_ = kinds::config_map();
};

class OnFaultyLinks : public testing::Test {
 protected:
  void SetUp() override { log::set_level(log::Level::kError); }
  void TearDown() override { log::set_level(log::Level::kInfo); }

  TempDir dir;
  VirtualExecutor executor;
  std::unique_ptr<Store> real = open_embedded_store(executor, dir.path() / "db").value();
  std::array<FaultyLink, 3> links{{{executor, *real}, {executor, *real}, {executor, *real}}};
  FaultyLink direct{executor, *real};
};

class Lease : public OnFaultyLinks {
 protected:
  Task<> work(char who) {
    EXPECT_EQ(at_work, "") << who << " began too";
    at_work += who;
    terms += who;
    const Subscription ending([this, who] { std::erase(at_work, who); });
    co_await sleep_for(executor, work_time);
  }
  // 0 is "a", and so on.
  void start(size_t index) {
    const char who = static_cast<char>('a' + index);
    candidates[index] = LeaderElection::start(
        executor, links[index], {.key = key, .identity = fmt::format("{}{}", who, ++starts)},
        std::bind_front(&Lease::work, this, who));
    executor.run_for(0s);
  }
  ObjectPtr lease() { return executor.finish(direct.get(kind, key)).value(); }

  const Kind& kind = kinds::at("coordination.k8s.io", "leases");
  const Key key{"system", "lead"};
  Duration work_time = 1000h;
  int starts = 0;
  std::string at_work;
  std::string terms;
  std::array<std::unique_ptr<LeaderElection>, 3> candidates;
};

TEST_F(Lease, OneLeadsAndAFollowerWritesNothing) {
  start(0);
  start(1);
  executor.run_for(10min);
  EXPECT_EQ(terms, "a");
  EXPECT_TRUE(candidates[0]->leading() && !candidates[1]->leading());
  EXPECT_EQ(links[0].writes, 301);
  EXPECT_EQ(links[1].writes, 0);
  EXPECT_EQ(lease()->spec()["leaseDurationSeconds"].integer(), 15);
  EXPECT_EQ(lease()->spec()["renewTime"].text(), format_time(executor.now(), 6));
}

TEST_F(Lease, ResigningHandsOverAtOnceAndACrashAfterTheDuration) {
  start(0);
  start(1);
  TaskGroup leaving;
  leaving.spawn(candidates[0]->resign());
  executor.run_for(0s);
  EXPECT_EQ(at_work, "b");
  start(2);
  candidates[1].reset();
  executor.run_for(14900ms);
  EXPECT_EQ(at_work, "");
  executor.run_for(200ms);
  EXPECT_EQ(terms, "abc");
  EXPECT_EQ(lease()->spec()["leaseTransitions"].integer(), 2);
}

TEST_F(Lease, ALeaderThatIsCutOffStopsFirstAndMayLeadAgain) {
  start(0);
  start(1);
  links[0].way_there = 1h;
  executor.run_for(9900ms);
  EXPECT_EQ(at_work, "a");
  executor.run_for(200ms);
  EXPECT_EQ(at_work, "");
  executor.run_for(5s);
  EXPECT_EQ(at_work, "b");
  links[0].way_there = 0s;
  candidates[1].reset();
  executor.run_for(20s);
  EXPECT_EQ(terms, "aba");
}

TEST_F(Lease, AShortOutageCostsNothing) {
  start(0);
  links[0].down = true;
  executor.run_for(9s);
  links[0].down = false;
  executor.run_for(1min);
  EXPECT_EQ(terms + at_work, "aa");
}

TEST_F(Lease, RespectsAnotherProgramsLeaseWhateverItsClockSays) {
  const Object theirs =
      with(kind.make(key), "spec: {holderIdentity: go, leaseDurationSeconds: 60, extra: kept}");
  ASSERT_TRUE(succeeds(executor.finish(direct.create(kind, theirs))));
  start(0);
  for (int second = 10; second < 15; ++second) {
    executor.run_for(59s);
    const Json renewal =
        yaml(fmt::format("spec: {{renewTime: '1999-01-01T00:00:{}.000000Z'}}", second));
    ASSERT_TRUE(succeeds(executor.finish(direct.patch(kind, key, renewal))));
  }
  executor.run_for(59s);
  EXPECT_EQ(links[0].writes, 0);
  executor.run_for(2s);
  EXPECT_EQ(at_work, "a");
  EXPECT_EQ(lease()->spec()["extra"].text(), "kept");
}

TEST_F(Lease, IsNotTakenForUnheldWhileItCannotBeRead) {
  TaskGroup waiting;
  waiting.spawn(wait_until_unheld(executor, links[1], key));
  executor.run_for(1s);
  EXPECT_EQ(waiting.size(), 0U);
  start(0);
  links[1].down = true;
  waiting.spawn(wait_until_unheld(executor, links[1], key));
  executor.run_for(1min);
  links[1].down = false;
  executor.run_for(1min);
  EXPECT_EQ(waiting.size(), 1U);
  candidates[0].reset();
  executor.run_for(20s);
  EXPECT_EQ(waiting.size(), 0U);
}

TEST_F(Lease, AFollowerWithAStuckWatchTakesNoLiveLease) {
  start(0);
  start(1);
  links[1].deaf = true;
  executor.run_for(5min);
  EXPECT_EQ(terms, "a");
}

TEST_F(Lease, ADeletedLeaseStaysWithItsLeaderAndOneGivenAwayDoesNot) {
  start(0);
  start(1);
  ASSERT_TRUE(succeeds(executor.finish(direct.remove(kind, key, {}))));
  executor.run_for(1min);
  EXPECT_EQ(terms + at_work, "aa");
  ASSERT_TRUE(
      succeeds(executor.finish(direct.patch(kind, key, yaml("spec: {holderIdentity: go}")))));
  executor.run_for(0s);
  EXPECT_EQ(at_work, "");
}

TEST_F(Lease, WorkThatEndsGivesWay) {
  work_time = 1s;
  start(0);
  work_time = 1h;
  start(1);
  executor.run_for(3s);
  EXPECT_EQ(at_work, "b");
}

TEST_F(Lease, NoFaultsMakeTwoLeadersAndOneEmergesAfterThem) {
  const auto chance = [&](int below) {
    return static_cast<unsigned char>(executor.random_bytes(1)[0]) % below;
  };
  for (size_t i = 0; i < links.size(); ++i) start(i);
  for (int round = 0; round < 600; ++round) {
    const auto index = static_cast<size_t>(chance(3));
    FaultyLink& link = links[index];
    link.way_there = 100ms * chance(2) * chance(70);
    link.way_back = 100ms * chance(2) * chance(70);
    link.down = chance(4) == 0;
    link.deaf = chance(4) == 0;
    if (chance(8) == 0) start(index);
    executor.run_for(100ms * chance(200));
  }
  EXPECT_GT(terms.size(), 30U);
  for (FaultyLink& link : links) {
    link.way_there = link.way_back = 0s;
    link.down = link.deaf = false;
  }
  executor.run_for(40s);
  EXPECT_EQ(at_work.size(), 1U);
}

class ClusterEvents : public OnFaultyLinks {
 protected:
  void record(std::string_view message) {
    events->record(about, Events::Type::kNormal, "Tested", message);
  }
  std::vector<ObjectPtr> written() {
    return executor.finish(direct.list(kinds::at("", "events"), {})).value().items;
  }

  Object about = kinds::pod().make({"team", "pod"});
  std::unique_ptr<Events> events = kube::open_events(executor, links[0], "tester");
};

TEST_F(ClusterEvents, RepeatsBecomeACountThatIsWrittenSeldom) {
  for (int i = 0; i < 300; ++i) {
    record("again");
    executor.run_for(100ms);
  }
  executor.run_for(1min);
  ASSERT_EQ(written().size(), 1U);
  EXPECT_EQ((*written()[0])["count"].integer(), 300);
  EXPECT_EQ((*written()[0])["involvedObject"]["name"].text(), "pod");
  EXPECT_EQ(links[0].writes, 4);
}

TEST_F(ClusterEvents, OneThatExpiredOnTheServerIsMadeAgain) {
  record("again");
  executor.run_for(1min);
  ASSERT_TRUE(succeeds(
      executor.finish(direct.remove(kinds::at("", "events"), written().at(0)->key(), {}))));
  record("again");
  executor.run_for(1min);
  EXPECT_EQ((*written().at(0))["count"].integer(), 2);
}

TEST_F(ClusterEvents, ABoundedNumberOutlastsAShortOutage) {
  links[0].down = true;
  for (int i = 0; i < 1500; ++i) record(std::to_string(i));
  executor.run_for(15s);
  links[0].down = false;
  executor.run_for(1min);
  EXPECT_EQ(written().size(), 1024U);
  record("there is room again");
  executor.run_for(1s);
  EXPECT_EQ(written().size(), 1025U);
}

}  // namespace
}  // namespace sandbar

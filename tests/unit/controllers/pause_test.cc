#include <random>

#include "controllers/checkpoint_collector.h"
#include "objects/kruise.h"
#include "objects/kruise_pause.h"
#include "support/paper_states.h"
#include "support/world.h"

namespace sandbar::kruise {
namespace {

constexpr std::string_view kToDisk = "pauseStrategy: {type: Hibernate}";
constexpr std::string_view kInPlace =
    "pauseStrategy: {type: Hibernate, hibernateStrategy: {type: Freeze}}";

class Pausing : public World {
 protected:
  Pausing() { node.pod_states = &states; }

  void settle() { executor.run_for(1s); }
  ObjectPtr box(std::string name = "a") { return get(kinds::sandbox(), std::move(name)); }
  ObjectPtr pod(std::string name = "a") { return get(kinds::pod(), std::move(name)); }
  void start(std::string_view spec = "", std::string_view name = "a") {
    create(kruise_object("Sandbox", name, fmt::format("{}, {}", kPlainTemplate, spec)));
    settle();
    states.in(pod(std::string(name))) = {"file", "counter"};
  }
  void edit(std::string_view spec) {
    patch(kinds::sandbox(), "a", fmt::format("spec: {{{}}}", spec));
    settle();
  }
  // "<phase> <the reason of that condition>".
  std::string standing(std::string_view type = "SandboxPaused") {
    const ObjectPtr now = box();
    return fmt::format("{} {}", now->status()["phase"].text(),
                       find_condition(now->status(), type)["reason"].text("-"));
  }
  std::string contents(std::string name = "a") {
    const ObjectPtr running = pod(std::move(name));
    return running ? states.in(running).files + "+" + states.in(running).memory : "no pod";
  }
  ObjectPtr take(std::string_view spec = "", std::string_view name = "cp") {
    create(kruise_object("Checkpoint", name, fmt::format("sandboxName: a, {}", spec)));
    settle();
    return get(checkpoint_kind(), std::string(name));
  }
  void restart_container() {
    Object again = *pod();
    place(place_array(again.json(), {"status", "containerStatuses"}).at(0), {"restartCount"}) = 1;
    executor.finish(store->update_status(kinds::pod(), again)).value();
    settle();
  }
  bool is_at_rest() {
    const uint64_t before = writes();
    executor.run_for(20s);
    return writes() == before;
  }

  PaperStates states{executor, *store};
};

TEST_F(Pausing, WithNoStrategyOnlyVolumesAreKept) {
  start();
  edit("paused: true");
  EXPECT_EQ(standing(), "Paused StopPauseSucceed");
  EXPECT_EQ(contents(), "no pod");
  EXPECT_FALSE(box()->status()["sandboxIp"].present());
  EXPECT_TRUE(is_at_rest());
  edit("paused: false");
  EXPECT_EQ(standing("SandboxResumed"), "Running ResumePod");
  EXPECT_EQ(contents(), "+");
  EXPECT_TRUE(condition_holds(box()->status(), "Ready"));
  EXPECT_EQ(node.inits[std::string(pod()->uid())].size(), 1);
}

TEST_F(Pausing, OneThatIsMadePausedStartsWhenItIsResumed) {
  create(kruise_object("Sandbox", "a", fmt::format("{}, paused: true", kPlainTemplate)));
  settle();
  EXPECT_EQ(standing(), "Paused StopPauseSucceed");
  edit("paused: false");
  EXPECT_EQ(state_of(*box(), executor.now()), State::kRunning);
}

TEST_F(Pausing, EachLevelKeepsWhatItSays) {
  start(kToDisk);
  for (const auto& [asked, kept] : {std::pair{"[memory]", "file+counter"},
                                    {"null", "file+counter"},
                                    {"[filesystem]", "file+"}}) {
    edit(fmt::format("paused: true, persistentContents: {}", asked));
    EXPECT_EQ(standing(), "Paused SnapshotPauseSucceed");
    EXPECT_EQ(contents(), "no pod");
    executor.run_for(2h);
    edit("paused: false");
    EXPECT_EQ(contents(), kept);
  }
  executor.run_for(1min);
  EXPECT_TRUE(states.saved.empty());
}

TEST_F(Pausing, AFreezeTakesTwoWritesAndAWakeOne) {
  start(kInPlace);
  uint64_t before = writes();
  edit("paused: true");
  EXPECT_EQ(writes() - before, 1 + 2);
  EXPECT_TRUE(states.is_frozen(pod()));
  before = writes();
  edit("paused: false");
  EXPECT_EQ(writes() - before, 1 + 1);
  EXPECT_FALSE(states.is_frozen(pod()));
  EXPECT_TRUE(condition_holds(box()->status(), "Ready"));
}

TEST_F(Pausing, AFrozenSandboxMovesToDiskIfItCan) {
  start(kInPlace);
  states.failure = fail(Code::kNoSpace, "the disk is full");
  edit("paused: true");
  executor.run_for(settings.freeze_time);
  EXPECT_EQ(standing(), "Paused FreezePauseSucceed");
  EXPECT_EQ(box()->status()["message"].text(), "the disk is full");
  states.failure.reset();
  executor.run_for(settings.freeze_time);
  EXPECT_EQ(contents(), "no pod");
  edit("paused: false");
  EXPECT_EQ(contents(), "file+counter");

  states.like_a_cluster = true;
  edit("paused: true");
  executor.run_for(24h);
  EXPECT_TRUE(states.is_frozen(pod()));
}

TEST_F(Pausing, OneWhoseContainerWasStartedAgainSaysSoAndIsFrozenAgain) {
  start(kInPlace);
  edit("paused: true");
  states.frozen.clear();
  restart_container();
  EXPECT_TRUE(states.is_frozen(pod()));
  EXPECT_EQ(standing(kMemoryLostCondition), "Paused ContainerRestarted");
}

TEST_F(Pausing, AFailedSaveLeavesItRunningAndIsTriedAgain) {
  start(kToDisk);
  states.failure = fail(Code::kUnavailable, "the store is out of reach");
  edit("paused: true");
  EXPECT_EQ(standing(), "Running CheckpointFailed");
  EXPECT_EQ(state_of(*box(), executor.now()), State::kRunning);
  EXPECT_FALSE(states.is_frozen(pod()));
  EXPECT_TRUE(is_at_rest());
  states.failure.reset();
  executor.run_for(1min);
  EXPECT_EQ(standing(), "Paused SnapshotPauseSucceed");
}

TEST_F(Pausing, ALevelThatCannotBeHadIsRefusedUnlessNoneWasNamed) {
  start(kToDisk);
  states.memory_failure = fail(Code::kUnsupported, "it holds a socket that cannot be dumped");
  edit("paused: true");
  EXPECT_EQ(box()->status()["pause"]["level"].text(), "filesystem");
  edit("paused: false");
  states.like_a_cluster = true;
  edit("paused: true, persistentContents: [memory]");
  EXPECT_EQ(box()->status()["message"].text(),
            "it could not be paused: memory needs the embedded node");
  edit("paused: false");
  EXPECT_EQ(standing(), "Running -");
}

TEST_F(Pausing, ADamagedCheckpointIsRefusedByNameAndKept) {
  start(kToDisk);
  edit("paused: true");
  states.damaged = true;
  edit("paused: false");
  EXPECT_TRUE(box()->status()["message"].text().ends_with("is damaged"));
  EXPECT_EQ(contents(), "no pod");
  executor.run_for(2h);
  states.damaged = false;
  executor.run_for(1min);
  EXPECT_EQ(contents(), "file+counter");
}

TEST_F(Pausing, ADefaultOfMemoryThatCannotBeSavedIsFrozen) {
  settings.pause_level = "memory";
  start();
  states.memory_failure = fail(Code::kUnsupported, "a process is being traced");
  patch(kinds::sandbox(), "a",
        "{spec: {paused: true}, metadata: {annotations: {sandbar.dev/pause-level: default}}}");
  settle();
  EXPECT_EQ(standing(), "Paused FreezePauseSucceed");
  EXPECT_TRUE(states.is_frozen(pod()));
}

TEST_F(Pausing, OneThatKeepsItsAddressStaysFrozen) {
  start(fmt::format("{}, persistentContents: [ip]", kInPlace));
  edit("paused: true");
  executor.run_for(24h);
  EXPECT_EQ(standing(), "Paused FreezePauseSucceed");
}

TEST_F(Pausing, ItWakesAsItWasWhateverBecomesOfItsTemplate) {
  create(kruise_object("SandboxTemplate", "t", kPlainTemplate));
  create(kruise_object("Sandbox", "a", fmt::format("templateRef: {{name: t}}, {}", kToDisk)));
  settle();
  states.in(pod()) = {"file", "counter"};
  remove(kinds::sandbox_template(), "t");
  create(kruise_object("SandboxTemplate", "t",
                       "template: {spec: {containers: [{name: main, image: new}]}}"));
  for (int round = 0; round < 2; ++round) {
    edit("paused: true");
    EXPECT_EQ(contents(), "no pod");
    edit("paused: false");
    ASSERT_EQ(contents(), "file+counter");
    EXPECT_EQ(pod()->spec()["containers"].at(0)["image"].text(), "img");
    if (round == 0) remove(kinds::sandbox_template(), "t");
  }
}

TEST_F(Pausing, OnAClusterAContainerThatRestartsAfterAWakeGetsItsFilesAgain) {
  states.like_a_cluster = true;
  start(kToDisk);
  edit("paused: true");
  edit("paused: false");
  executor.run_for(2h);
  states.in(pod()) = {};
  restart_container();
  EXPECT_EQ(contents(), "file+");
  EXPECT_EQ(take()->status()["phase"].text(), "Succeeded");
  remove(checkpoint_kind(), "cp");
  remove(kinds::sandbox(), "a");
  executor.run_for(1min);
  EXPECT_TRUE(states.saved.empty());
}

TEST_F(Pausing, PauseTimePausesOnce) {
  start(fmt::format("pauseTime: '{}'", format_time(executor.now() + 1min)));
  executor.run_for(1min);
  EXPECT_EQ(standing(), "Paused StopPauseSucceed");
  edit("paused: false");
  EXPECT_EQ(standing(), "Running -");
}

TEST_F(Pausing, NoCrashLosesAFileOrLeavesAPodFrozen) {
  start();
  std::mt19937 chance(1);  // NOLINT(cert-msc51-cpp)
  settings.freeze_time = 30ms;
  std::string last = "file";
  for (int turn = 0; turn < 1200; ++turn) {
    const ObjectPtr now = box();
    const bool usable = state_of(*now, executor.now()) == State::kRunning &&
                        pause_stage_of(*now) == PauseStage::kAwake;
    if (usable) {
      ASSERT_FALSE(states.is_frozen(pod())) << turn;
      ASSERT_EQ(states.in(pod()).files, last) << turn;
      states.in(pod()).files = last = std::to_string(turn);
      states.like_a_cluster = turn > 600;
    }
    const std::array levels{"freeze", "filesystem", "memory,filesystem"};
    if (const auto move = chance() % 8; move < 3) {
      restart();
    } else if (move < 5) {
      patch(kinds::sandbox(), "a",
            fmt::format("{{spec: {{paused: {}}}, metadata: {{annotations: {{{}: '{}'}}}}}}",
                        chance() % 3 == 0, kPauseLevelAnnotation, levels.at(chance() % 3)));
    }
    executor.run_for(chance() % 40 == 0 ? 11s : 1ms * (chance() % 12));
  }
  edit("paused: false");
  executor.run_for(1min);
  EXPECT_EQ(states.in(pod()).files, last);
  EXPECT_GT(states.restores, 5);
  EXPECT_EQ(states.saved.size(), 1);  // That of its pod.
  EXPECT_TRUE(is_at_rest());
}

TEST_F(Pausing, ACheckpointIsATemplateWhoseDataLastsAsLongAsItsClones) {
  start();
  const ObjectPtr checkpoint = take("ttlAfterFinished: 1d");
  EXPECT_EQ(checkpoint->status()["level"].text(), "memory");
  EXPECT_FALSE(states.is_frozen(pod()));
  remove(kinds::sandbox(), "a");
  create(kruise_object("SandboxSet", "pool", "replicas: 1, templateRef: {name: cp}"));
  settle();
  const ObjectPtr member = sandboxes(false).at(0);
  EXPECT_EQ(contents(std::string(member->name())), "file+counter");
  EXPECT_EQ(member->annotation(kRestoreFromAnnotation),
            checkpoint->status()["checkpointId"].text());

  executor.run_for(25h);
  EXPECT_FALSE(get(checkpoint_kind(), "cp"));
  EXPECT_FALSE(get(kinds::sandbox_template(), "cp"));
  EXPECT_EQ(states.saved.size(), 1);
  states.saved["anothers"] = {};
  remove(kinds::sandbox_set(), "pool");
  executor.run_for(1min);
  EXPECT_EQ(states.saved.size(), 1);
  EXPECT_TRUE(states.saved.contains("anothers"));
}

TEST_F(Pausing, OnAClusterAPodIsGivenItsFilesOnceAndBeforeItIsReady) {
  states.like_a_cluster = true;
  start();
  const std::string id = take()->status()["checkpointId"].string();
  create(with(kruise_object("Sandbox", "b", kPlainTemplate),
              fmt::format("metadata: {{annotations: {{{}: {}}}}}", kRestoreFromAnnotation, id)));
  for (int tick = 0; tick < 1000 && !has_started(*box("b")); ++tick) executor.run_for(1ms);
  EXPECT_EQ(contents("b"), "file+");
  restart();
  settle();
  EXPECT_EQ(states.restores, 1);
}

TEST_F(Pausing, ACheckpointThatEndsItsSourceSurvivesACrashAtAnyPoint) {
  for (int delay = 0; delay < 7; ++delay) {
    start();
    create(kruise_object("Checkpoint", "cp", "sandboxName: a, keepRunning: false"));
    executor.run_for(1ms * delay);
    restart();
    settle();
    EXPECT_EQ(get(checkpoint_kind(), "cp")->status()["phase"].text(), "Succeeded");
    EXPECT_EQ(standing(), "Succeeded -");
    EXPECT_EQ(contents(), "no pod");
    EXPECT_EQ(states.saved.size(), 1);
    remove(checkpoint_kind(), "cp");
    remove(kinds::sandbox(), "a");
    executor.run_for(CheckpointCollector::kDelay * 2);
    EXPECT_TRUE(states.saved.empty());
  }
}

TEST_F(Pausing, ACheckpointThatFailsSaysWhyAndSparesItsSource) {
  EXPECT_EQ(take("", "early")->status()["message"].text(), "\"a\" is not running");
  start();
  create(kruise_object("SandboxTemplate", "cp", kPlainTemplate));
  EXPECT_TRUE(take("keepRunning: false")->status()["message"].text().ends_with("another name"));
  EXPECT_EQ(standing(), "Running -");
  EXPECT_FALSE(states.is_frozen(pod()));
  executor.run_for(1min);
  EXPECT_TRUE(states.saved.empty());
}

TEST_F(Pausing, ACheckpointOfAStoredSandboxSharesItsData) {
  start("pauseStrategy: {type: Hibernate}, persistentContents: [filesystem]");
  edit("paused: true");
  EXPECT_EQ(take()->status()["checkpointId"].text(),
            box()->status()["pause"]["checkpointId"].text());
  EXPECT_EQ(take("persistentContents: [memory]", "more")->status()["phase"].text(), "Failed");
  remove(checkpoint_kind(), "cp");
  executor.run_for(1min);
  edit("paused: false");
  EXPECT_EQ(contents(), "file+");
}

constexpr std::string_view kNewVariable =
    "{spec: {containers: [{name: main, image: img, env: [{name: A, value: b}]}]}}";

TEST_F(Pausing, CheckpointRestoreCarriesFilesIntoTheNewPod) {
  start();
  states.failure = fail(Code::kNoSpace, "the disk is full");
  const std::string old(pod()->uid());
  edit(fmt::format("upgradePolicy: {{type: CheckpointRestore}}, template: {}", kNewVariable));
  EXPECT_EQ(standing("Upgrading"), "Upgrading CheckpointFailed");
  EXPECT_EQ(pod()->uid(), old);
  states.failure.reset();
  edit("template: {metadata: {labels: {try: again}}}");
  EXPECT_EQ(standing("Upgrading"), "Running Succeeded");
  EXPECT_NE(pod()->uid(), old);
  EXPECT_EQ(contents(), "file+");
  executor.run_for(1min);
  EXPECT_TRUE(states.saved.empty());
}

TEST_F(Pausing, APausedSandboxIsWokenUpgradedAndPausedAgain) {
  states.like_a_cluster = true;
  start(kToDisk);
  patch(kinds::sandbox(), "a", "{metadata: {labels: {app: x}}, spec: {paused: true}}");
  settle();
  create(kruise_object("SandboxUpdateOps", "op",
                       "selector: {matchLabels: {app: x}}, stateFilter: {states: [Paused]}, "
                       "updateStrategy: {type: CheckpointRestore}, "
                       "patch: {spec: {containers: [{name: main, env: [{name: A, value: b}]}]}}"));
  settle();
  EXPECT_EQ(get(kinds::at("agents.kruise.io", "sandboxupdateops"), "op")->status()["phase"].text(),
            "Completed");
  EXPECT_EQ(standing("Upgrading"), "Paused Succeeded");
  edit("paused: false");
  EXPECT_EQ(contents(), "file+");
  EXPECT_TRUE(find_named(pod()->spec()["containers"].at(0)["env"], "A").present());
}

}  // namespace
}  // namespace sandbar::kruise

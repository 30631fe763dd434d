#include "base/digest.h"
#include "base/encoding.h"
#include "controllers/opensandbox/batch_world.h"
#include "controllers/opensandbox/executor_client.h"

namespace sandbar::opensandbox {
namespace {

struct Tasks : testing::Test, BatchWorld {
  static std::string task(int seconds) {
    return fmt::format("taskTemplate: {{spec: {{process: {{command: ['{}']}}}}}}", seconds);
  }
  TaskRecord record(size_t index) { return task_record_of(*batch("a"), index); }
  PaperHost::Machine& machine(size_t index) {
    return host.machines.at(std::string(pod(members("a").at(index))->uid()));
  }
  void expect_each_started_once(size_t count) {
    EXPECT_EQ(host.starts.size(), count);
    for (const auto& [name, starts] : host.starts) EXPECT_EQ(starts, 1) << name;
  }
};

TEST_F(Tasks, EachIsPatchedAndItsExitCodeKept) {
  add_pool({3, 3, 0, 9});
  add_batch("a", R"(replicas: 3, poolRef: pool,
      taskTemplate: {spec: {timeoutSeconds: 9, process: {command: ['5'], env: [{name: A, value: a}]}}},
      shardTaskPatches: [{}, {spec: {timeoutSeconds: 7, process: {command: ['0', '3'], env: [{name: B}]}}}])");
  EXPECT_EQ(task_counts("a"), "0 2 0 1 0");
  EXPECT_EQ(
      JsonView(machine(1).tasks.at("a-1").task)["process"].json(),
      yaml("{command: ['0', '3'], env: [{name: B}, {name: A, value: a}], timeoutSeconds: 7}"));
  run(3010ms);
  EXPECT_EQ(task_counts("a"), "0 0 2 1 0");

  host.machines.clear();
  restart();
  run(1min);
  EXPECT_EQ(record(0).exit_code, 0);
  EXPECT_EQ(record(1).exit_code, 3);
  expect_each_started_once(3);
}

TEST_F(Tasks, ThePodHoldsOnlyTheDigestOfTheKeyThatIsSent) {
  add_batch("a", "replicas: 2, " + pod_template() + ", " + task(0));
  const std::string key = task_key_of(*pod("a-0"), vault);
  const JsonView env = pod("a-0")->spec()["containers"].at(0)["env"];
  EXPECT_EQ(find_named(env, task_protocol::kKeyDigestVariable)["value"].text(),
            to_hex(sha256(key)));
  EXPECT_EQ(find_named(env, task_protocol::kAgentVariable)["value"].text(), "true");
  EXPECT_FALSE(mentions(to_json(pod("a-0")->json()), key));
  EXPECT_TRUE(mentions(machine(0).requests.at(0), key));
  EXPECT_FALSE(mentions(machine(1).requests.at(0), key));
}

TEST_F(Tasks, OnlyAnUpstreamExecutorIsPolled) {
  add_batch("a", pod_template() + ", " + task(20));
  run(30s);
  EXPECT_EQ(machine(0).requests.size(), 2);
  remove(batch_kind(), "a");

  host.upstream_executor = true;
  add_batch("a", pod_template() + ", " + task(20));
  run(21s);
  EXPECT_EQ(task_counts("a"), "0 0 1 0 0");
  EXPECT_GT(machine(0).requests.size(), 8);
  EXPECT_LT(machine(0).requests.size(), 25);
}

TEST_F(Tasks, OneThatMayHaveRunIsNeverSentAgain) {
  add_batch("a", "replicas: 3, " + pod_template() + ", " + task(60));
  leader.reset();
  remove(kinds::pod(), "a-0");
  host.restart(*pod("a-1"));
  restart();
  run(2min);
  EXPECT_EQ(batch_counts("a"), "3 3 3");
  EXPECT_EQ(record(0).reason + " " + record(1).reason, "PodLost TaskLost");
  EXPECT_EQ(task_counts("a"), "0 0 1 2 0");
  expect_each_started_once(3);
}

TEST_F(Tasks, OneThatWasStoppedBeforeItsStartWasRecordedEnds) {
  add_batch("a", pod_template() + ", " + task(60));
  leader.reset();
  machine(0).tasks.clear();
  machine(0).retired.insert(fmt::format("{}/a-0", batch("a")->uid()));
  Json status = batch("a")->status().json();
  place(place_array(status, {"tasks"}).at(0), {"state"}) = "Pending";
  set_status(batch_kind(), "a", status);
  restart();
  run(1min);
  EXPECT_EQ(record(0).reason, "Stopped");
  expect_each_started_once(1);
}

TEST_F(Tasks, ReleaseLetsABatchFlowThroughASmallerPool) {
  for (const std::string_view recycle : {"Delete", "Restart", "Noop"}) {
    host.starts.clear();
    add_pool({0, 2, 2, 2}, recycle);
    add_batch("a",
              "replicas: 7, poolRef: pool, taskResourcePolicyWhenCompleted: Release, " + task(1));
    run(10s);
    EXPECT_EQ(task_counts("a"), "0 0 7 0 0") << recycle;
    EXPECT_EQ(batch_counts("a"), "0 0 0");
    EXPECT_EQ(pool_counts(), "2 0 2 2");
    EXPECT_EQ(condition(batch("a"), kPodLostCondition), "");
    expect_each_started_once(7);
    EXPECT_TRUE(is_at_rest());
    remove(batch_kind(), "a");
    remove(pool_kind(), "pool");
  }
}

TEST_F(Tasks, ReleaseFreesUnpooledPodsToo) {
  add_batch("a", "replicas: 2, taskResourcePolicyWhenCompleted: Release, " + pod_template() + ", " +
                     task(1));
  EXPECT_EQ(task_counts("a"), "0 0 2 0 0");
  EXPECT_TRUE(pod_uids().empty());
  EXPECT_EQ(condition(batch("a"), kPodLostCondition), "");
  EXPECT_TRUE(is_at_rest());
}

TEST_F(Tasks, AreStoppedBeforeTheirPodsGoBack) {
  add_pool({0, 3, 3, 3}, "Noop");
  add_batch("a", "replicas: 3, poolRef: pool, " + task(600));
  EXPECT_TRUE(has_finalizer(*batch("a"), kTaskFinalizer));
  edit(batch_kind(), "a", "replicas: 2");
  EXPECT_EQ(record(2).reason, "Stopped");
  EXPECT_EQ(task_counts("a"), "0 2 0 0 0");
  edit(batch_kind(), "a", "replicas: 3");
  EXPECT_EQ(task_counts("a"), "0 2 0 1 0");
  remove(batch_kind(), "a");
  EXPECT_FALSE(batch("a"));
  EXPECT_EQ(pool_counts(), "3 0 3 3");
  for (const auto& [uid, each] : host.machines) EXPECT_TRUE(each.tasks.empty());
  expect_each_started_once(3);
}

TEST_F(Tasks, OneThatCannotBeStoppedCostsItsPod) {
  add_pool({0, 1, 1, 1}, "Noop");
  add_batch("a", "poolRef: pool, " + task(600));
  const ObjectPtr used = pod(members("a").at(0));
  host.silent.emplace(used->uid());
  run(1min);
  EXPECT_EQ(task_counts("a"), "0 0 0 0 1");
  remove(batch_kind(), "a");
  EXPECT_TRUE(batch("a"));
  run(40s);
  EXPECT_FALSE(batch("a"));
  EXPECT_FALSE(pod(std::string(used->name())));
}

TEST_F(Tasks, OneThatItsBatchLeftBehindDoesNotReachTheNextBatch) {
  add_pool({0, 3, 3, 3}, "Noop", "task-executor");
  add_batch("a", "replicas: 3, poolRef: pool, " + task(600));
  const std::vector<std::string> used = members("a");
  const std::array machines{&machine(0), &machine(1)};
  annotate(batch_kind(), "a", kReleaseAnnotation,
           Json(fmt::format(R"({{"pods":["{}"]}})", used[0])));
  EXPECT_TRUE(machines[0]->tasks.empty());
  EXPECT_EQ(machines[1]->tasks.size(), 1);
  EXPECT_EQ(pool_counts(), "3 2 1 3");

  host.silent.emplace(pod(used[2])->uid());
  leader.reset();
  patch(batch_kind(), "a", yaml("{metadata: {finalizers: []}}"));
  remove(batch_kind(), "a");
  restart();
  run(1min);
  ASSERT_TRUE(pod(used[1]));
  EXPECT_TRUE(machines[1]->tasks.empty());
  EXPECT_FALSE(pod(used[2]));
  EXPECT_EQ(pool_counts(), "3 0 3 3");
}

TEST_F(Tasks, ALongReportIsNotHeldInMemory) {
  const std::string text(100'000, 'x');
  Json report = JsonObject{{"container", text}};
  place(report, {"processStatus", "waiting"}) = JsonObject{{"reason", text}, {"message", text}};
  EXPECT_LT(to_json(as_reported({}, report).json()).size(), 1000);
}

TEST_F(Tasks, APodWithNoExecutorSaysSoAndDelaysNoDeletion) {
  add_pool({0, 1, 1, 1}, "Delete", "deaf");
  add_batch("a", "poolRef: pool, " + task(0));
  run(10s);
  EXPECT_EQ(task_counts("a"), "1 0 0 0 0");
  EXPECT_EQ(record(0).message, "no task executor listens on port 5758");
  remove(batch_kind(), "a");
  EXPECT_FALSE(batch("a"));
}

TEST_F(Tasks, AnExecutorsAnswersAreBounded) {
  const auto forge = [this](int status, std::string_view body) {
    host.forged_answer =
        fmt::format("HTTP/1.1 {} X\r\nX-Sandbar-Revision: r\r\nContent-Length: {}\r\n\r\n{}",
                    status, body.size(), body);
  };
  forge(
      200,
      fmt::format(
          R"([{{"name":"a-0","processStatus":{{"waiting":{{"reason":"{0}","message":"{0}"}}}}}}])",
          std::string(100'000, 'x')));
  add_batch("a", pod_template() + ", " + task(0));
  run(1min);
  EXPECT_EQ(record(0).message.size(), 256);
  EXPECT_LT(machine(0).requests.size(), 50);
  forge(200, "<html>");
  run(10s);
  EXPECT_TRUE(mentions(record(0).message, "not a list"));

  forge(400, R"({"message":"no such user"})");
  add_batch("b", pod_template() + ", " + task(0));
  EXPECT_EQ(task_counts("b"), "0 0 0 1 0");
  EXPECT_TRUE(mentions(task_record_of(*batch("b"), 0).message, "no such user"));
}

}  // namespace
}  // namespace sandbar::opensandbox

#include "store/cluster_state/cluster_states.h"

#include <sys/resource.h>

#include <csignal>

#include "base/envd.h"
#include "base/state_protocol.h"
#include "net/http_server.h"
#include "store/blobs/folder_blobs.h"
#include "store/cluster_state/agent_call.h"
#include "store/cluster_state/probes.h"
#include "store/driver.h"

namespace sandbar {
namespace {

using state_protocol::Record;

std::string changes_of(size_t records, Record last = Record::kEnd, std::string_view payload = {}) {
  std::string bytes;
  for (size_t number = 0; number < records; ++number) {
    state_protocol::append_record(bytes, Record::kData, std::string(100'000, 'a' + number % 26));
  }
  state_protocol::append_record(bytes, last, payload);
  return bytes;
}

Object pod_of_image(std::string_view digest) {
  Object pod(json(R"({"metadata": {"uid": "u", "annotations": {"sandbar.dev/agent": "main"}},
                      "spec": {"containers": [{"name": "main", "image": "base"}]}})"));
  place_array(pod.json(), {"status", "containerStatuses"})
      .emplace_back(JsonObject{{"name", "main"}, {"imageID", digest}});
  return pod;
}

// The agent here is a script; tests/agent has the real one.
class ClusterStatesTest : public testing::Test, public PodHost, protected LoopDriver {
 protected:
  ClusterStatesTest() {
    Fd listener = net::listen({"127.0.0.1", 0}).value();
    agent_address = net::local_address(listener.get()).value();
    agent = net::HttpServer::start(loop, std::move(listener),
                                   std::bind_front(&ClusterStatesTest::play, this))
                .value();
  }

  Task<Result<net::StreamPtr>> dial(PodAddress /*pod*/, uint16_t /*port*/) override {
    return net::connect_to_ip(loop, agent_address);
  }
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine.
  Task<Result<Object>> find(PodAddress /*pod*/) const { co_return target; }

  Task<> play(net::Exchange& exchange) {
    const net::RequestHead& request = exchange.request();
    EXPECT_EQ(request.headers.get(envd::kInitHeader), "secret");
    net::Response response{.body = to_json(JsonObject{{"restored", restored}})};
    if (request.path() == state_protocol::kFreezePath) frozen_while_held = holds > 0;
    if (request.method == "PUT" && !refusal.empty()) {
      response = net::error_response(507, refusal);
    } else if (request.method == "PUT") {
      const auto body = co_await exchange.read_body(SIZE_MAX);
      received = body ? *body : "broken off";
      received_at = request.target;
    } else if (request.path() == state_protocol::kChangesPath) {
      ++holds;
      net::Headers headers;
      headers.add(state_protocol::kFormatHeader, format);
      std::ignore = co_await exchange.start(200, headers, std::nullopt);
      std::ignore = co_await exchange.write(changes);
      if (!hangs_up) co_await exchange.disconnected();
      --holds;
      co_return;
    }
    std::ignore = co_await exchange.respond(std::move(response));
  }

  SaveOrder order(bool keep_running = true) const {
    return {std::make_shared<Object>(pod_of_image("repo@sha256:1")), address, "one",
            StateLevel::kFilesystem, keep_running};
  }
  Result<SavedState> save(bool keep_running = true) {
    return run(keeper->save(order(keep_running)));
  }
  Result<> restore() { return run(keeper->restore(address, "one")); }
  // The pod runs, and the store is as it was.
  void expect_no_trace() {
    EXPECT_TRUE(eventually([this] { return holds == 0; }));
    EXPECT_FALSE(frozen_while_held.has_value());
    EXPECT_TRUE(eventually([this] {
      return std::distance(std::filesystem::recursive_directory_iterator(folder.path()), {}) == 1;
    }));
  }

  TempDir folder;
  Path file = folder.path() / "checkpoints/one";
  std::unique_ptr<BlobStore> store = open_folder_blobs(loop, folder.path()).value();
  std::unique_ptr<PodStates> keeper = make_cluster_states(
      loop, *this, {store.get(), 4'000'000, std::bind_front(&ClusterStatesTest::find, this)});
  PodAddress address{"u", "10.0.0.1", "secret"};
  Object target = pod_of_image("mirror@sha256:1");

  std::string changes = changes_of(25);
  std::string format = "1";
  std::string restored;
  std::string refusal;
  bool hangs_up = false;
  int holds = 0;
  std::optional<bool> frozen_while_held;
  std::string received;
  std::string received_at;
  net::Address agent_address;
  std::unique_ptr<net::HttpServer> agent;
};

TEST_F(ClusterStatesTest, RestoresWhatItSavedAndTellsAnotherImage) {
  const SavedState saved = save().value();
  EXPECT_EQ(saved.bytes, std::filesystem::file_size(file));
  EXPECT_EQ(run(keeper->describe("one")).value().bytes, saved.bytes);
  EXPECT_EQ(run(keeper->list()).value(), std::vector<std::string>{"one"});
  ASSERT_TRUE(succeeds(restore()));
  EXPECT_TRUE(received == changes);
  EXPECT_EQ(received_at, "/state/changes?id=one&otherImage=false");
  target = pod_of_image("repo@sha256:2");
  ASSERT_TRUE(succeeds(restore()));
  EXPECT_EQ(received_at, "/state/changes?id=one&otherImage=true");

  run(keeper->remove("one")).value();
  expect_no_trace();
  EXPECT_TRUE(fails(restore(), Code::kNotFound, "no checkpoint one"));
  restored = "one";  // As after a crash between a restore and the note of it.
  EXPECT_TRUE(succeeds(restore()));
}

TEST_F(ClusterStatesTest, LeavesNoGapBeforeItFreezesAndNeverSavesTwice) {
  const uint64_t bytes = save(/*keep_running=*/false).value().bytes;
  EXPECT_EQ(frozen_while_held, true);
  agent.reset();
  EXPECT_EQ(save(/*keep_running=*/false).value().bytes, bytes);
}

TEST_F(ClusterStatesTest, KeepsNothingOfAnAgentThatFailsOrMisbehaves) {
  const struct {
    std::string sent;
    Code code;
    const char* fragment;
  } cases[] = {
      {changes_of(12, Record::kFailure, "404save \"/a\"\n"), Code::kInternal, R"(\"/a\")"},
      {changes_of(0, Record::kFailure), Code::kInternal, "agent says"},
      {changes_of(41), Code::kTooLarge, "store.maxCheckpointSize"},
      {"B\xff\xff\xff\xff", Code::kInvalid, "over the limit"},
  };
  for (const auto& row : cases) {
    changes = row.sent;
    EXPECT_TRUE(fails(save(/*keep_running=*/false), row.code, row.fragment));
    expect_no_trace();
  }
  changes = changes_of(12, Record::kLeave);
  hangs_up = true;
  EXPECT_TRUE(fails(save(), Code::kUnavailable, "broke"));
  format = "2";
  changes = changes_of(0);
  hangs_up = false;
  EXPECT_TRUE(fails(save(), Code::kUnsupported, "format"));
  expect_no_trace();
}

TEST_F(ClusterStatesTest, ACrashOrAStoreThatTakesNoMoreLeavesThePodRunning) {
  changes = changes_of(25, Record::kLeave);
  {
    Slot<Result<SavedState>> never(loop);
    TaskGroup saver;
    saver.spawn(fill_slot(never, keeper->save(order(/*keep_running=*/false))));
    ASSERT_TRUE(eventually([this] { return holds == 1; }));
  }
  expect_no_trace();

  changes = changes_of(25);
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{2'400'000, usual.rlim_max};  // Met only as it is committed.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const auto saved = save(/*keep_running=*/false);
  ::setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_TRUE(fails(saved, Code::kTooLarge, "checkpoints/one"));
  expect_no_trace();
}

TEST_F(ClusterStatesTest, RefusesADamagedOrNewerCheckpointByName) {
  changes = changes_of(0, Record::kEnd, "some content");
  save().value();
  const std::string whole = read_file(file).value();
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] = static_cast<char>(~flipped[at]);
    for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
      write_file(file, damaged).value();
      EXPECT_TRUE(fails(restore(), Code::kInvalid, "checkpoint one is damaged")) << at;
    }
    EXPECT_TRUE(fails(run(keeper->describe("one")), Code::kInvalid, "damaged")) << at;
  }
  EXPECT_NE(received, changes);
  write_file(file.parent_path() / "two", whole).value();
  EXPECT_TRUE(fails(run(keeper->describe("two")), Code::kInvalid, "labelled as another"));
  write_file(file, "sandbar-pod-checkpoint 2\n").value();
  EXPECT_TRUE(fails(restore(), Code::kUnsupported, "checkpoint one has format 2"));
  EXPECT_TRUE(fails(run(keeper->describe("../one")), Code::kInvalid));
}

TEST_F(ClusterStatesTest, PassesOnARefusalThatComesBeforeAllIsSent) {
  save().value();
  refusal = "No space left on device";
  EXPECT_TRUE(fails(restore(), Code::kNoSpace, refusal));
}

TEST_F(ClusterStatesTest, GivesUpOnAnAgentThatStalls) {
  changes = "x";
  AgentCall call(loop, 200ms);
  run(call.begin(*this, address, {"GET", "/state/changes"}, /*streams=*/false)).value();
  Result<std::string_view> piece = "";
  if (const auto head = run(call.response()); !head) piece = head.error();
  while (piece) piece = run(call.read());
  EXPECT_TRUE(fails(piece, Code::kTimeout));
}

TEST_F(ClusterStatesTest, SaysHowToGetWhatItCannotKeep) {
  using enum StateLevel;
  EXPECT_TRUE(succeeds(keeper->can_keep(target, kFilesystem)));
  EXPECT_TRUE(fails(keeper->can_keep(target, kMemory), Code::kUnsupported, "sandbar serve"));
  keeper = make_cluster_states(loop, *this, {});
  EXPECT_TRUE(succeeds(keeper->can_keep(target, kFreeze)));
  EXPECT_TRUE(fails(save(), Code::kUnsupported, "store.volume.claimName or store.s3.bucket"));
  for (const auto& [pod, fragment] : {
           std::pair(R"({"spec": {"hostPID": true}})", "hostPID"),
           {R"({"metadata": {"uid": "u"}})", "agent-runtime"},
           {R"({"spec": {"containers": [{"name": "a", "livenessProbe": {"grpc": {"port": 1}}}]}})",
            "livenessProbe of container \"a\""},
           {R"({"spec": {"shareProcessNamespace": true, "containers": [{"name": "a"},
                {"name": "b", "livenessProbe": {"httpGet": {"port": 1}}}]}})",
            "livenessProbe of container \"b\""},
       }) {
    EXPECT_TRUE(fails(keeper->can_keep(Object(json(pod)), kFreeze), Code::kUnsupported, fragment));
  }
}

TEST(LivenessProbes, GoThroughTheAgentWhereTheyCan) {
  const struct {
    const char* probe;
    const char* routed;  // Null if it cannot be.
  } cases[] = {
      {R"({"exec": {"command": ["check"]}})",
       R"({"exec": {"command": ["/agent", "--unless-frozen", "--", "check"]}})"},
      {R"({"httpGet": {"port": "web", "path": "/up?a=1", "scheme": "HTTPS"}, "periodSeconds": 1})",
       R"({"httpGet": {"port": 49983, "path": "/live/https/81/up?a=1", "scheme": "HTTP"},
           "periodSeconds": 1})"},
      {R"({"httpGet": {"port": 80}})",
       R"({"httpGet": {"port": 49983, "path": "/live/http/80/", "scheme": "HTTP"}})"},
      {R"({"httpGet": {"port": 49983}})", R"({"httpGet": {"port": 49983}})"},
      {R"({"httpGet": {"port": 80, "httpHeaders": [{"name": "Host", "value": "a"}]}})", nullptr},
      {R"({"tcpSocket": {"port": 80}})", nullptr},
  };
  for (const auto& row : cases) {
    Json container = json(R"({"ports": [{"name": "web", "containerPort": 81}]})");
    place(container, {"livenessProbe"}) = json(row.probe);
    for (int times = 0; times < 2; ++times) {
      EXPECT_EQ(outlives_freezing(container), row.routed != nullptr) << row.probe;
      route_liveness_through_agent(container, "/agent");
      EXPECT_EQ(JsonView(container)["livenessProbe"].json(),
                json(row.routed != nullptr ? row.routed : row.probe));
    }
  }
}

}  // namespace
}  // namespace sandbar

#pragma once

#include <deque>

#include "controllers/kruise/controllers.h"
#include "store/embedded/embedded_store.h"
#include "support/helpers.h"
#include "support/manifests.h"
#include "support/virtual_executor.h"

namespace sandbar {

// Stands in for the node in virtual time: a pod runs a moment after it is made, unless its image is
// "missing" (it waits for ever), "unready" or "crashing" (it fails), and each has an agent that
// takes any init.
class PaperNode final : public PodHost {
 public:
  static constexpr Duration kStartTime = 10ms;

  PaperNode(Executor& executor, Store& store)
      : executor_(executor),
        pods_(executor, store, kinds::pod()),
        queue_(executor, "paper pod", 100, std::bind_front(&PaperNode::run, this)) {
    listening_ = pods_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
      if (after && (!before || after->deleting())) queue_.add(after->key());
    });
    queue_.start();
  }

  Task<Result<net::StreamPtr>> dial(PodAddress pod, uint16_t /*port*/) override {
    if (deaf.contains(pod.uid)) co_return fail(Code::kRefused, "nothing listens");
    co_return net::StreamPtr(std::make_unique<Agent>(inits[pod.uid].emplace_back()));
  }

  PodStates* states() override { return pod_states; }

  PodStates* pod_states = nullptr;
  std::map<std::string, std::deque<std::string>> inits;  // Whole requests, by pod uid.
  Duration start_time = kStartTime;
  std::set<std::string> deaf;  // Pod uids.

 private:
  class Agent final : public net::Stream {
   public:
    explicit Agent(std::string& heard) : heard_(heard) {}
    Task<Result<size_t>> read(std::span<char> buffer) override {
      const size_t count = reply_.copy(buffer.data(), buffer.size());
      reply_.remove_prefix(count);
      co_return count;
    }
    Task<Result<>> write(std::string_view bytes) override {
      heard_ += bytes;
      co_return Result<>();
    }
    void close_write() override {}

   private:
    std::string& heard_;
    std::string_view reply_ = "HTTP/1.1 204 No Content\r\n\r\n";
  };

  Task<Result<>> run(Key key) {
    co_await sleep_for(executor_, start_time);
    const ObjectPtr pod = pods_.find(key);
    if (!pod) co_return Result<>();
    const DeleteOptions at_once{.grace_seconds = 0};
    if (pod->deleting()) co_return co_await pods_.remove(pod, at_once);
    const std::string_view image = pod->spec()["containers"].at(0)["image"].text();
    std::string_view status =
        "{phase: Running, podIP: 192.0.2.1, podIPs: [{ip: 192.0.2.1}], "
        "conditions: [{type: Ready, status: 'True'}], "
        "containerStatuses: [{name: main, restartCount: 0, state: {running: {}}}]}";
    if (image == "unready") status = "{phase: Running}";
    if (image == "crashing") status = "{phase: Failed}";
    if (image == "missing") {
      status =
          "{phase: Pending, containerStatuses: [{name: main, state: {waiting: "
          "{reason: ErrImagePull, message: no such image}}}]}";
    }
    CO_TRY(co_await pods_.set_status(pod, yaml(status)));
    co_return Result<>();
  }

  Executor& executor_;
  Cache pods_;
  WorkQueue queue_;
  Subscription listening_;
};

// The real store and controllers, on a virtual clock.
class World : public testing::Test {
 protected:
  struct Replica {
    explicit Replica(World& world)
        : caches(world.executor, *world.store),
          context{world.executor, caches,       world.node,    world.connections,
                  world.vault,    world.events, world.settings},
          controllers(context) {}
    Caches caches;
    Context context;
    kruise::Controllers controllers;
  };

  World() { restart(); }

  // As a crash would: whatever the controllers were doing is dropped where it stands.
  void restart() {
    replica.reset();
    replica = std::make_unique<Replica>(*this);
    executor.run_for(0s);
    replica->controllers.start();
  }

  ObjectPtr create(const Object& object) {
    return executor.finish(store->create(*kinds::of(object).value(), object)).value();
  }
  void patch(const Kind& kind, std::string name, std::string_view change) {
    executor.finish(store->patch(kind, {"default", std::move(name)}, yaml(change))).value();
  }
  void remove(const Kind& kind, std::string name) {
    executor.finish(store->remove(kind, {"default", std::move(name)}, {.grace_seconds = 0}))
        .value();
  }
  // Null if there is none.
  ObjectPtr get(const Kind& kind, std::string name) {
    const auto found = executor.finish(store->get(kind, {"default", std::move(name)}));
    return found ? *found : nullptr;
  }
  Listing list(const Kind& kind, std::string_view selector = "") {
    return executor.finish(store->list(kind, {.labels = Selector::parse(selector).value()}))
        .value();
  }
  std::vector<ObjectPtr> sandboxes(bool claimed) {
    return list(kinds::sandbox(), fmt::format("agents.kruise.io/sandbox-claimed={}", claimed))
        .items;
  }
  // The number of writes so far, to any kind.
  uint64_t writes() { return list(kinds::secret()).version; }

  void create_pool(int replicas, std::string_view image = "img") {
    create(kruise_object(
        "SandboxSet", "pool",
        fmt::format("replicas: {}, template: {{spec: {{containers: [{{name: main, image: {}}}]}}}}",
                    replicas, image)));
    executor.run_for(1s);
  }

  TempDir dir;
  VirtualExecutor executor;
  std::unique_ptr<Store> store = open_embedded_store(executor, dir.path() / "db").value();
  PaperNode node{executor, *store};
  net::ConnectionPool connections{executor};
  Vault vault{"key"};
  LoggedEvents events;
  Settings settings;
  std::unique_ptr<Replica> replica;
};

}  // namespace sandbar

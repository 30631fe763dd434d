#include "store/cluster_state/cluster_states.h"

#include "base/log.h"
#include "base/state_protocol.h"
#include "objects/patch.h"
#include "objects/pod.h"
#include "store/cluster_state/agent_call.h"
#include "store/cluster_state/checkpoint_blob.h"
#include "store/cluster_state/probes.h"

namespace sandbar {
namespace {

constexpr std::string_view kCheckpointsFolder = "checkpoints";
constexpr Duration kAgentOrderTime = 30s;
// For the agent to walk its files, which moves no bytes.
constexpr Duration kAgentTransferTime = 5min;
// Each holds up to 11 MiB. Further ones wait.
constexpr size_t kMostStateTransfers = 32;
constexpr size_t kCheckpointsListedAtOnce = 1000;

Error no_checkpoint_store() {
  return fail(Code::kUnsupported,
              "keeping a sandbox's files on Kubernetes needs a store: set the value "
              "store.volume.claimName or store.s3.bucket in both charts, or the flag --store-dir "
              "or --s3-bucket");
}

Result<std::string> checkpoint_key(std::string_view id) {
  std::string key = fmt::format("{}/{}", kCheckpointsFolder, id);
  if (id.find('/') != std::string_view::npos || !check_blob_key(key)) {
    return fail(Code::kInvalid, "{} cannot be a checkpoint's id", quote(id));
  }
  return key;
}

// The agent's container.
CheckpointLabel label_of_pod(const Object& pod, std::string id) {
  const std::string_view name = pod.annotation(pod::kAgentAnnotation);
  const std::string_view reference =
      find_named(pod.status()["containerStatuses"], name)["imageID"].text();
  return {std::move(id), find_named(pod.spec()["containers"], name)["image"].string(),
          std::string(reference.substr(reference.rfind('@') + 1))};
}

bool have_one_image(const CheckpointLabel& one, const CheckpointLabel& other) {
  if (one.image_digest.empty() || other.image_digest.empty()) return one.image == other.image;
  return one.image_digest == other.image_digest;
}

Result<> check_freezable(const Object& pod) {
  if (pod.spec()["hostPID"].flag()) {
    return fail(Code::kUnsupported, "a pod with hostPID cannot be frozen or saved by its agent");
  }
  if (!pod.uid().empty() && pod.annotation(pod::kAgentAnnotation).empty()) {
    return fail(Code::kUnsupported,
                "on Kubernetes a sandbox is frozen and saved by its agent, and this one has none: "
                "give its template the runtime agent-runtime");
  }
  return {};
}

Result<> check_liveness_probes(const Object& pod) {
  const std::string_view agent = pod.annotation(pod::kAgentAnnotation);
  const bool shared = pod.spec()["shareProcessNamespace"].flag();
  for (const JsonView container : pod.spec()["containers"].items()) {
    const std::string_view name = container["name"].text();
    const bool has_agent =
        agent.empty() ? name == pod.spec()["containers"].at(0)["name"].text() : name == agent;
    if (has_agent ? outlives_freezing(container)
                  : !shared || container["livenessProbe"].fields().empty()) {
      continue;
    }
    return fail(Code::kUnsupported,
                "the livenessProbe of container {} would kill it while frozen: keep the filesystem "
                "level instead, or have only the agent's container probed, by an exec or by an "
                "httpGet with no host or credentials",
                quote(name));
  }
  return {};
}

class ClusterStates final : public PodStates {
 public:
  ClusterStates(Executor& executor, PodHost& host, ClusterStateOptions options)
      : executor_(executor), host_(host), options_(std::move(options)), transfer_ended_(executor) {}

  [[nodiscard]] Result<> can_keep(const Object& pod, StateLevel level) const override {
    if (level == StateLevel::kMemory) {
      return fail(Code::kUnsupported,
                  "a pod on Kubernetes cannot keep its memory in a checkpoint: freeze it, keep its "
                  "files alone, or run it embedded, with `sandbar serve`");
    }
    if (level == StateLevel::kFilesystem && options_.store == nullptr) return no_checkpoint_store();
    TRY(check_freezable(pod));
    return level == StateLevel::kFreeze ? check_liveness_probes(pod) : Result<>();
  }

  Task<Result<>> freeze(PodAddress pod) override {
    CO_TRY_ASSIGN(const Json status, co_await ask(pod, "POST", state_protocol::kFreezePath));
    if (const JsonView running = JsonView(status)["stillRunning"]; !running.items().empty()) {
      log::info("pod {} is frozen but for what its agent has no right to stop: {}", pod.uid,
                quote(join(running.strings(), ", ")));
    }
    co_return Result<>();
  }

  Task<Result<>> thaw(PodAddress pod) override {
    CO_TRY(co_await ask(std::move(pod), "POST", state_protocol::kThawPath));
    co_return Result<>();
  }

  Task<Result<SavedState>> save(SaveOrder order) override {
    CO_TRY(can_keep(*order.pod, order.level));
    if (order.level != StateLevel::kFilesystem) {
      co_return fail(Code::kInvalid, "a frozen pod is not a checkpoint");
    }
    CO_TRY_ASSIGN(const std::string key, checkpoint_key(order.id));
    Result<SavedState> earlier = co_await describe(order.id);
    // The pod may be gone by now, as its saver meant it to be.
    if (earlier && !order.keep_running) std::ignore = co_await freeze(order.address);
    if (!earlier.failed_with(Code::kNotFound)) co_return earlier;

    const Subscription place = co_await await_place();
    CO_TRY_ASSIGN(auto blob, co_await options_.store->create(key));
    CheckpointWriter checkpoint(std::move(blob), label_of_pod(*order.pod, order.id));
    // The pod is frozen while this lasts, so a crash here lets it run.
    auto call = std::make_unique<AgentCall>(executor_, kAgentTransferTime);
    CO_TRY(co_await copy_changes(*call, order.address, checkpoint));
    if (order.keep_running) call.reset();
    Result<uint64_t> size = co_await checkpoint.commit();
    if (size && !order.keep_running) {
      if (const Result<> frozen = co_await freeze(order.address); !frozen) size = frozen.error();
    }
    if (size) co_return SavedState{order.id, StateLevel::kFilesystem, *size};
    call.reset();
    std::ignore = co_await options_.store->remove(key);  // Only the answer may have been lost.
    co_return size.error();
  }

  [[nodiscard]] bool restores_into_running_pods() const override { return true; }

  Task<Result<>> restore(PodAddress pod, std::string id) override {
    CO_TRY_ASSIGN(const Json status, co_await ask(pod, "GET", state_protocol::kStatusPath));
    if (!id.empty() && JsonView(status)["restored"].text() == id) co_return Result<>();
    CO_TRY_ASSIGN(const Object object, co_await options_.find_pod(pod));
    const Subscription place = co_await await_place();
    CO_TRY_ASSIGN(CheckpointReader checkpoint, co_await open(id));
    const bool same_image = have_one_image(checkpoint.label(), label_of_pod(object, id));
    net::RequestHead request{
        .method = "PUT",
        .target = fmt::format("{}?id={}&otherImage={}", state_protocol::kChangesPath,
                              net::percent_encode(id), !same_image)};
    request.headers.add(state_protocol::kFormatHeader, std::to_string(state_protocol::kFormat));
    AgentCall call(executor_, kAgentTransferTime);
    CO_TRY(co_await call.begin(host_, std::move(pod), std::move(request), /*streams=*/true));
    for (;;) {
      CO_TRY_ASSIGN(const std::string_view block, co_await checkpoint.read());
      if (block.empty()) break;
      CO_TRY(co_await call.write(block));
    }
    CO_TRY(co_await call.response());
    co_return Result<>();
  }

  Task<Result<SavedState>> describe(std::string id) override {
    CO_TRY_ASSIGN(const CheckpointReader checkpoint, co_await open(id));
    co_return SavedState{std::move(id), StateLevel::kFilesystem, checkpoint.size()};
  }

  Task<Result<std::vector<std::string>>> list() override {
    std::vector<std::string> ids;
    for (std::string after; options_.store != nullptr;) {
      CO_TRY_ASSIGN(const auto blobs,
                    co_await options_.store->list(std::string(kCheckpointsFolder), after,
                                                  kCheckpointsListedAtOnce));
      for (const BlobInfo& blob : blobs) ids.emplace_back(cut(blob.key, '/').second);
      if (blobs.size() < kCheckpointsListedAtOnce) break;
      after = blobs.back().key;
    }
    co_return ids;
  }

  Task<Result<>> remove(std::string id) override {
    if (options_.store == nullptr) co_return Result<>();
    CO_TRY_ASSIGN(std::string key, checkpoint_key(id));
    co_return co_await options_.store->remove(std::move(key));
  }

 private:
  Task<Result<Json>> ask(PodAddress pod, std::string_view method, std::string_view path) {
    AgentCall call(executor_, kAgentOrderTime);
    net::RequestHead request{std::string(method), std::string(path)};
    CO_TRY(co_await call.begin(host_, std::move(pod), std::move(request), /*streams=*/false));
    CO_TRY(co_await call.response());
    co_return co_await call.read_json();
  }

  Task<Result<CheckpointReader>> open(std::string id) const {
    if (options_.store == nullptr) co_return no_checkpoint_store();
    CO_TRY_ASSIGN(std::string key, checkpoint_key(id));
    co_return co_await CheckpointReader::open(*options_.store, std::move(key), std::move(id));
  }

  Task<Subscription> await_place() {
    while (transfers_ >= kMostStateTransfers) co_await transfer_ended_.wait();
    ++transfers_;
    Subscription place([this] {
      --transfers_;
      transfer_ended_.notify();
    });
    co_return std::move(place);
  }

  // What the records say is for the agent that restores them, in a sandbox no more trusted.
  Task<Result<>> copy_changes(AgentCall& call, PodAddress pod, CheckpointWriter& checkpoint) {
    net::RequestHead request{"GET", std::string(state_protocol::kChangesPath)};
    CO_TRY(co_await call.begin(host_, std::move(pod), std::move(request), /*streams=*/false));
    CO_TRY_ASSIGN(const net::ResponseHead head, co_await call.response());
    const std::string_view format = head.headers.get(state_protocol::kFormatHeader);
    if (parse_number<int>(format) != state_protocol::kFormat) {
      co_return fail(Code::kUnsupported, "the sandbox's agent writes changes of format {}, not {}",
                     quote(format), state_protocol::kFormat);
    }
    state_protocol::RecordDecoder decoder;
    for (uint64_t total = 0;;) {
      CO_TRY_ASSIGN(const auto record, decoder.next());
      if (record && record->type == state_protocol::Record::kEnd) co_return Result<>();
      if (record && record->type == state_protocol::Record::kFailure) {
        const std::string_view status = record->payload.substr(0, 3);
        co_return agent_refusal(parse_number<int>(status).value_or(500),
                                record->payload.substr(status.size()));
      }
      if (record) continue;
      CO_TRY_ASSIGN(const std::string_view piece, co_await call.read());
      if (piece.empty()) co_return fail(Code::kUnavailable, "the agent's changes are cut short");
      total += piece.size();
      if (total > options_.most_checkpoint_bytes) {
        co_return fail(Code::kTooLarge,
                       "the sandbox's changes take more than {} bytes, which is the chart's "
                       "store.maxCheckpointSize",
                       options_.most_checkpoint_bytes);
      }
      decoder.feed(piece);
      CO_TRY(co_await checkpoint.write(piece));
    }
  }

  Executor& executor_;
  PodHost& host_;
  ClusterStateOptions options_;
  size_t transfers_ = 0;
  Signal transfer_ended_;
};

}  // namespace

std::unique_ptr<PodStates> make_cluster_states(Executor& executor, PodHost& host,
                                               ClusterStateOptions options) {
  return std::make_unique<ClusterStates>(executor, host, std::move(options));
}

}  // namespace sandbar

#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "objects/kinds.h"
#include "objects/vault.h"

// The OpenSandbox kinds: their keys, and what is derived from their fields.
namespace sandbar::opensandbox {

inline constexpr std::string_view kAllocatedAnnotation = "sandbox.opensandbox.io/alloc-status";
inline constexpr std::string_view kReleaseAnnotation = "sandbox.opensandbox.io/alloc-release";
inline constexpr std::string_view kReleasedAnnotation = "sandbox.opensandbox.io/alloc-released";
inline constexpr std::string_view kEndpointsAnnotation = "sandbox.opensandbox.io/endpoints";
inline constexpr std::string_view kRestartConfigAnnotation =
    "sandbox.opensandbox.io/restart-config";
inline constexpr std::string_view kRestartRecordAnnotation =
    "sandbox.opensandbox.io/restart-record";
// Ours, on a batch: how far it has read its pool's ledger.
inline constexpr std::string_view kReceiptAnnotation = "sandbar.dev/receipt";

// Every pod of a pool has the first label, and every pod of an unpooled batch the second.
inline constexpr std::string_view kPoolLabel = "sandbox.opensandbox.io/pool-name";
inline constexpr std::string_view kBatchLabel = "batch-sandbox.sandbox.opensandbox.io/name";
inline constexpr std::string_view kIndexLabel = "batch-sandbox.sandbox.opensandbox.io/pod-index";
inline constexpr std::string_view kRevisionLabel = "sandbox.opensandbox.io/pool-revision";
inline constexpr std::string_view kEvictLabel = "pool.opensandbox.io/evict";

inline constexpr std::string_view kPoolFinalizer = "pool.sandbox.opensandbox.io/pool-allocation";
inline constexpr std::string_view kTaskFinalizer =
    "batch-sandbox.sandbox.opensandbox.io/task-cleanup";

// Ours. The first says why a batch or a pool cannot get the pods that it asks for.
inline constexpr std::string_view kBlockedCondition = "sandbar.dev/Blocked";
inline constexpr std::string_view kPodLostCondition = "sandbar.dev/PodLost";

inline constexpr std::string_view kAnyPool = "*";
// Of a batch, and of a pool.
inline constexpr int64_t kMostPods = 10'000;
// Their pods have it in a label.
inline constexpr size_t kLongestOwnerName = 63;

const Kind& batch_kind();
const Kind& pool_kind();
const Kind& snapshot_kind();

// In place of a pod's name: the index awaits a pod, or has given its pod back and wants no other.
inline constexpr std::string_view kVacant;
inline constexpr std::string_view kRetired = "-";

// What a pooled batch's annotations say of its pods.
struct Allocation {
  std::vector<std::string> pods;  // By index.
  std::set<std::string, std::less<>> release;
  std::set<std::string, std::less<>> released;

  // Whether an entry of `pods` is a pod that is not being given back.
  [[nodiscard]] bool keeps(std::string_view pod) const;
  bool operator==(const Allocation&) const = default;
};

// An error names the malformed annotation.
Result<Allocation> allocation_of(const Object& batch);
// The name of the pod at each index, or kVacant. An unpooled batch's pod may not exist yet, so
// check that a pod of that name is controlled by the batch.
std::vector<std::string> members_of(const Object& batch);
// "<batch>-<index>": an unpooled batch's pod, and any batch's task.
std::string indexed_name(const Object& batch, size_t index);

bool has_finalizer(const Object& object, std::string_view name);
inline bool has_tasks(const Object& batch) { return batch.spec()["taskTemplate"].present(); }
// Whether a pod is given up as soon as its task has ended.
bool releases_when_done(const Object& batch);
// A batch that releases its pods can pass through a pool that is smaller than itself.
bool can_ever_serve(const Object& pool, const Object& batch);

// The container that has "task-executor" in its name or image, or declares that one's port.
std::string_view executor_in(JsonView spec);
// Whether its pods are known to take tasks: they have an executor, or the agent.
bool runs_tasks(JsonView pod_template);

// What a pod's agent must be shown at init, or nothing if it runs none.
std::string agent_secret_of(const Object& pod, const Vault& vault);
// What its executor must be shown.
std::string task_key_of(const Object& pod, const Vault& vault);

// An entry of a batch's status.tasks.
struct TaskRecord {
  enum class State : uint8_t { kPending, kRunning, kUnknown, kSucceed, kFailed };

  State state = State::kPending;
  // Where it was placed, and that pod's count of restarts then. A task is placed once, and this is
  // stored before it is sent.
  std::string pod_uid;
  int64_t restarts = 0;
  std::optional<size_t> pod_index;   // Only where upstream's controller chose another than its own.
  std::optional<int64_t> exit_code;  // None if it was lost or stopped.
  std::string reason;
  std::string message;
  std::string container;

  [[nodiscard]] bool ended() const { return state >= State::kSucceed; }
  [[nodiscard]] Json json() const;
  bool operator==(const TaskRecord&) const = default;
};

// `record`, ended with no exit code.
TaskRecord failed(TaskRecord record, std::string reason, std::string message);
TaskRecord task_record_of(const Object& batch, size_t index);

// With their patches applied. A task is as an executor takes it.
Result<Json> pod_template_of(const Object& batch, size_t index);
Result<Json> task_of(const Object& batch, size_t index);

// How a pool restarts a used pod's containers.
struct RestartConfig {
  std::vector<std::string> spared;  // Containers.
  Duration retry_interval = 30s;
  int64_t most_retries = 3;
  std::vector<std::string> command;  // If empty, the host's own way.
};

Result<RestartConfig> restart_config_of(const Object& pool);

// What admission and, where there is none, the controllers require of a spec.
Result<> check_batch(const Object& batch);
Result<> check_pool(const Object& pool);

}  // namespace sandbar::opensandbox

// How a running container follows edits to its image and its resources.
#include <algorithm>

#include "base/log.h"
#include "node/kernel/cgroups.h"
#include "node/kernel/process.h"
#include "node/pods/container_runner.h"

namespace sandbar::node {
namespace {

// Holds the id of the last run that was replaced, for a server that starts before the next run
// does.
constexpr const char* kReplacedExtension = ".replaced";

}  // namespace

Task<> ContainerRunner::follow_spec() {
  if (!new_run_ && was_replaced()) replace("it is being replaced");
  // An earlier server may have written limits that it never reported.
  bool in_doubt = !new_run_ && pod_.object->generation() > 1;
  Duration delay = 100ms;
  while (!deadline_ && !has_exited(process())) {
    const int64_t generation = pod_.object->generation();
    if (const std::string_view image = wanted()["image"].text(); image != state().image) {
      replace(fmt::format("its image was changed to {}", image));
    } else if (resize_needs_restart(wanted(), Json(state().resources))) {
      replace("its resources were changed");
    } else if (in_doubt || wanted()["resources"].fields() != state().resources) {
      const Result<> resized = co_await resize();
      in_doubt = !resized;
      state().resize_generation = generation;
      state().resize_error.clear();
      if (!resized) {
        state().resize_error = resized.error().within("resize container " + state().name).message;
      }
      pod_.changed.notify();
      delay = resized ? 100ms : std::min<Duration>(delay * 2, 5s);
      if (!resized) co_await pause(delay, generation);
    } else {
      while (pod_.object->generation() == generation) co_await pod_.changed.wait();
    }
  }
}

Task<Result<>> ContainerRunner::resize() {
  JsonObject resources = wanted()["resources"].fields();
  CO_TRY_ASSIGN(const Limits limits, limits_of(wanted()));
  std::vector<Cgroup> cgroups =
      plan_cgroups(services_.homes.cgroups(), pod_.home.cgroup_name(index_), limits);
  oci::make_room_for(runtime(), cgroups);
  // The server that started it may have been in other cgroups than this one is.
  if (record_ && record_->cgroups.size() == cgroups.size()) {
    for (size_t i = 0; i < cgroups.size(); ++i) cgroups[i].folder = record_->cgroups[i];
  }
  auto work = [cgroups, limits] { return resize_cgroups(cgroups, limits.memory_bytes); };
  resizing_ = true;
  const Result<> resized = co_await offload(services_.loop, std::move(work));
  resizing_ = false;
  if (resized) state().resources = std::move(resources);
  co_return resized;
}

void ContainerRunner::replace(std::string why) {
  replaced_ = true;
  if (const auto noted = write_file(file_of(kReplacedExtension), state().id); !noted) {
    log::warn("pod {}: {}", pod_.object->key().to_string(), noted.error().message);
  }
  end_by(services_.loop.now() + grace({}), std::move(why));
}

bool ContainerRunner::was_replaced() {
  if (replaced_ || new_run_ || pod_.home.folder.empty()) return replaced_;
  const auto noted = read_file(file_of(kReplacedExtension));
  return noted && *noted == state().id;
}

}  // namespace sandbar::node

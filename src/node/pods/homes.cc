#include "node/pods/homes.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/log.h"
#include "node/kernel/network.h"
#include "node/pods/egress.h"
#include "node/pods/id_ranges.h"
#include "node/pods/shortage.h"

namespace sandbar::node {
namespace {

constexpr size_t kSpareHomes = 8;
constexpr size_t kStartsAtOnce = 16;
constexpr size_t kBackgroundWorkers = 3;
// With more waiting than this, chores no longer yield.
constexpr size_t kChoreBacklog = 32;
// About as long as a new sandbox takes over its first command.
constexpr Duration kLull = 25ms;

// Of all limits, only this one is slow to write.
bool is_cpu_quota(const CgroupWrite& write) {
  return write.file == "cpu.max" || write.file == "cpu.cfs_quota_us";
}

}  // namespace

uint32_t id_base_of(const Home& home, const Shape& shape) {
  return shape.own_users ? id_base_of(home.number) : 0;
}

std::string ip_of(const Home& home, const Shape& shape) {
  if (home.folder.empty()) return {};
  return shape.own_network ? pod_ip(home.number) : "127.0.0.1";
}

Homes::Homes(net::Loop& loop, LauncherClient& launcher, Egress& egress, NodeDir dir,
             std::vector<Hierarchy> cgroups, uint64_t disk_reserve)
    : loop_(loop),
      launcher_(launcher),
      egress_(egress),
      dir_(std::move(dir)),
      cgroups_(std::move(cgroups)),
      disk_reserve_(disk_reserve),
      spare_taken_(loop),
      chore_added_(loop),
      start_ended_(loop) {}

Homes::~Homes() {
  tasks_.cancel();
  // Each mostly waits for the kernel. What is left, the next server or `reset` removes.
  std::vector<std::jthread> removals;
  removals.reserve(spares_.size());
  for (Home& spare : spares_) {
    removals.emplace_back([this, &spare] { (void)remove_home(dir_, spare); });
  }
  removals.clear();
  remove_unused(dir_);
}

Result<> Homes::try_kernel(oci::Driver& driver) {
  TRY_ASSIGN(Home made, make_folder());
  Home& home = spares_.emplace_back(std::move(made));  // So that a failure removes it.
  TRY_ASSIGN(auto reply, launcher_.ask_and_block(wire::Verb::kHome,
                                                 wire::encode(request_for(home, {}, true)), -1));
  if (!reply.fd) return fail(Code::kUnavailable, "the launcher gave no answer");
  home.mounts = std::move(reply.fd);
  RunRequest trial{.folder = home.folder,
                   .name = "trial",
                   .layers = {home.folder / "home"},
                   .id_base = id_base_of(home.number),
                   .cgroups = plan_cgroups(cgroups_, home.cgroup_name(0), {}),
                   .process = {.workdir = "/"}};
  TRY(driver.adapt(trial, JsonView(), {}));
  trial.agent = !trial.runtime.name.empty();  // A runtime must be given something to run.
  TRY_ASSIGN(reply, launcher_.ask_and_block(wire::Verb::kRun, wire::encode(std::move(trial)),
                                            home.mounts.get()));
  if (!reply.answered)
    return fail(Code::kUnsupported, "a trial container was killed as it started");
  if (reply.outcome.status != 0) return fail(Code::kUnsupported, "{}", reply.outcome.output);
  discard(std::move(home));
  spares_.clear();
  return {};
}

void Homes::begin() {
  for (size_t i = 0; i < kBackgroundWorkers; ++i) {
    tasks_.spawn(make_spares());
    tasks_.spawn(do_chores());
  }
}

uint64_t Homes::free_bytes() const {
  struct statvfs disk{};
  return ::statvfs(dir_.top().c_str(), &disk) == 0 ? uint64_t{disk.f_bavail} * disk.f_frsize : 0;
}

Result<> Homes::has_room() const {
  const uint64_t free = free_bytes();
  if (free >= disk_reserve_ + kLeastDiskBytes) return {};
  return fail(Code::kNoSpace,
              "the disk of the data folder is full: {} MiB are free, and --disk-reserve is {} MiB",
              free >> 20U, disk_reserve_ >> 20U);
}

std::vector<Cgroup> Homes::cgroups_for(Home& home, size_t container, const Limits& limits) {
  auto cgroups = plan_cgroups(cgroups_, home.cgroup_name(container), limits);
  if (container != 0) return cgroups;
  if (std::exchange(home.cpu_millis_ahead, std::nullopt) == limits.cpu_millis) {
    for (Cgroup& cgroup : cgroups) std::erase_if(cgroup.writes, is_cpu_quota);
  }
  latest_cpu_millis_ = limits.cpu_millis;
  return cgroups;
}

Task<Subscription> Homes::turn_to_start() {
  while (starting_ >= kStartsAtOnce) co_await start_ended_.wait();
  ++starting_;
  co_return Subscription([this] {
    --starting_;
    last_start_ = loop_.now();
    start_ended_.notify();
  });
}

Result<Home> Homes::make_folder() {
  Home home{dir_.pods() / ("p" + random_name(loop_, 11))};
  TRY(make_dirs(home.folder));
  unsigned first = 0;
  std::memcpy(&first, loop_.random_bytes(sizeof first).data(), sizeof first);
  const auto number = take_pod_number(home.folder, first % kPodNumbers);
  if (!number) {
    ::rmdir(home.folder.c_str());
    return number.error();
  }
  home.number = *number;
  return home;
}

HomeRequest Homes::request_for(const Home& home, const Shape& shape, bool urgent) const {
  // No one pod can then fill the host's disk, whatever its limit.
  const uint64_t room = std::max(free_bytes(), disk_reserve_ + kLeastDiskBytes) - disk_reserve_;
  const uint64_t disk_bytes = std::min(shape.disk_bytes, room);
  const Limits ahead{.cpu_millis = home.cpu_millis_ahead.value_or(0)};
  auto cgroups = plan_cgroups(cgroups_, home.cgroup_name(0), ahead);
  for (Cgroup& cgroup : cgroups) {
    std::erase_if(cgroup.writes, [&](const CgroupWrite& write) {
      return !home.cpu_millis_ahead || !is_cpu_quota(write);
    });
  }
  return {.folder = home.folder,
          .id_base = id_base_of(home, shape),
          .ip = shape.own_network ? ip_of(home, shape) : "",
          .disk_bytes = disk_bytes,
          .blank_disk = disk_bytes == kDefaultDiskBytes ? dir_.blank_disk() : Path(),
          .cgroups = std::move(cgroups),
          .urgent = urgent,
          .linked = shape.linked};
}

Task<Result<Home>> Homes::make(Shape shape, bool urgent) {
  CO_TRY(has_room());
  CO_TRY_ASSIGN(Home home, make_folder());
  home.cgroup_count = 1;
  home.cpu_millis_ahead = latest_cpu_millis_;
  auto mounts = co_await launcher_.make_home(request_for(home, shape, urgent));
  // One that came as the disk filled has escaped guard_disks().
  if (const Result<> room = has_room(); !room) mounts = room.error();
  if (!mounts) {
    discard(std::move(home));
    co_return mounts.error();
  }
  home.mounts = std::move(*mounts);
  co_return home;
}

Task<Result<>> Homes::furnish(Home& home, Shape shape, std::string pod_uid) {
  if (!home.folder.empty()) {
    CO_TRY_ASSIGN(home.mounts, co_await launcher_.make_home(request_for(home, shape, true)));
    if (shape.own_network) co_await egress_.admit(home.pod_uid, pod_ip(home.number));
    co_return Result<>();
  }
  CO_TRY(has_room());
  Home made;
  spare_taken_.notify();
  if (shape == Shape() && !spares_.empty()) {
    made = std::move(spares_.front());
    spares_.pop_front();
  } else {
    CO_TRY_ASSIGN(made, co_await make(shape, true));
  }
  made.pod_uid = std::move(pod_uid);
  auto written = write_owner(made, id_base_of(made, shape));
  if (written)
    home = std::move(made);
  else
    discard(std::move(made));
  if (written && shape.own_network) co_await egress_.admit(home.pod_uid, pod_ip(home.number));
  co_return written;
}

void Homes::vacate(Home& home) {
  if (home.folder.empty()) return;
  egress_.release(home.pod_uid, pod_ip(home.number));
  chores_.push_back(
      {{home.folder, home.number, home.pod_uid, std::move(home.mounts), home.cgroup_count}, true});
  chore_added_.notify();
}

void Homes::discard(Home home) {
  if (home.folder.empty()) return;
  egress_.release(home.pod_uid, pod_ip(home.number));
  chores_.push_back({std::move(home)});
  chore_added_.notify();
}

Task<> Homes::lull(Duration longest) {
  for (; longest > 0s && (starting_ > 0 || loop_.now() - last_start_ < kLull); longest -= 5ms) {
    co_await sleep_for(loop_, 5ms);
  }
}

Task<> Homes::make_spares() {
  const Shape usual;
  for (;;) {
    while (spares_.size() + spares_coming_ >= kSpareHomes) co_await spare_taken_.wait();
    ++spares_coming_;
    co_await lull(spares_.size() > kSpareHomes / 2 ? 100ms : 5ms);
    auto spare = co_await make(usual, false);
    --spares_coming_;
    if (spare) {
      spares_.push_back(std::move(*spare));
    } else {
      // A pod that needs a home meets the same failure, and reports it.
      log::debug("no spare home: {}", spare.error().message);
      co_await spare_taken_.wait();
    }
  }
}

Task<> Homes::do_chores() {
  for (;;) {
    while (chores_.empty()) co_await chore_added_.wait();
    co_await lull(chores_.size() > kChoreBacklog ? 0ms : 100ms);
    if (chores_.empty()) continue;
    const auto chore = std::make_shared<Chore>(std::move(chores_.front()));
    auto work = [dir = dir_, chore] {
      return chore->keep_logs ? vacate_home(dir, chore->home) : remove_home(dir, chore->home);
    };
    chores_.pop_front();
    const Result<> done = co_await offload(loop_, std::move(work));
    if (done.failed_with(Code::kExhausted)) {
      chores_.push_front(std::move(*chore));
      co_await sleep_for(loop_, kShortagePause);
    } else if (!done) {
      log::warn("clear a pod away: {}", done.error().message);
    }
  }
}

}  // namespace sandbar::node

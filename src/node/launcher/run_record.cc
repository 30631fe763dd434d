#include "node/launcher/run_record.h"

#include <unistd.h>

#include "base/json.h"
#include "node/kernel/process.h"
#include "node/kernel/tree.h"

namespace sandbar::node {

Path run_record_path(const Path& folder, std::string_view container) {
  return folder / fmt::format("{}.run", container);
}

Result<> write_run_record(const Path& path, const RunRecord& record) {
  const JsonObject line{{"pid", record.pid},
                        {"startTicks", record.start_ticks},
                        {"boot", record.boot},
                        {"launcher", record.launcher},
                        {"homeFd", record.home_fd},
                        {"routerFd", record.router_fd},
                        {"restarts", record.restarts},
                        {"image", record.image},
                        {"imageId", record.image_id},
                        {"runtime", record.runtime},
                        {"stopSignal", record.stop_signal},
                        {"cgroups", json_of(record.cgroups)},
                        {"logInode", record.log_inode},
                        {"time", record.started.time_since_epoch().count()}};
  ::unlink(path.c_str());  // ext4 flushes a file that was truncated.
  return write_file(path, to_json(line) + "\n");
}

Result<> append_run_end(const Path& path, const RunRecord::End& end) {
  TRY_ASSIGN(const Fd file, open_file(path, O_WRONLY | O_APPEND));
  const JsonObject line{{"status", end.status}, {"time", end.time.time_since_epoch().count()}};
  return write_all(file.get(), to_json(line) + "\n");
}

Result<RunRecord> read_run_record(const Path& path) {
  TRY_ASSIGN(const std::string text, read_file(path));
  const auto [first, second] = cut(text, '\n');
  TRY_ASSIGN(const Json line, parse_json(first));
  const JsonView start(line);
  const auto small = [](JsonView field) { return static_cast<int32_t>(field.integer()); };
  RunRecord record{.pid = small(start["pid"]),
                   .start_ticks = start["startTicks"].integer(),
                   .boot = start["boot"].string(),
                   .launcher = small(start["launcher"]),
                   .home_fd = small(start["homeFd"]),
                   .router_fd = small(start["routerFd"]),
                   .restarts = small(start["restarts"]),
                   .image = start["image"].string(),
                   .image_id = start["imageId"].string(),
                   .runtime = start["runtime"].string(),
                   .stop_signal = static_cast<int32_t>(start["stopSignal"].integer(SIGTERM)),
                   .cgroups = start["cgroups"].strings(),
                   .log_inode = static_cast<uint64_t>(start["logInode"].integer()),
                   .started = Time(Duration(start["time"].integer()))};
  if (const auto last = parse_json(second)) {
    const JsonView end(*last);
    record.end = {small(end["status"]), Time(Duration(end["time"].integer()))};
  }
  return record;
}

std::vector<RunRecord> run_records_in(const Path& folder) {
  std::vector<RunRecord> records;
  for (const std::string& file : list_folder(folder)) {
    if (!file.ends_with(".run")) continue;
    if (auto record = read_run_record(folder / file)) records.push_back(std::move(*record));
  }
  return records;
}

Result<Fd> find_process(const RunRecord& record) {
  if (record.end || record.boot != boot_id()) return Fd();
  // A pid that now names a thread gives EINVAL.
  auto process = open_process(record.pid);
  if (process.failed_with(Code::kNotFound) || process.failed_with(Code::kInvalid)) return Fd();
  if (!process) return process;
  const auto facts = process_facts(record.pid);
  if (!facts && !facts.failed_with(Code::kNotFound)) return facts.error();
  if (!facts || facts->start_ticks != record.start_ticks) return Fd();
  return process;
}

Fd borrow_from_launcher(const RunRecord& record, int fd) {
  const auto process = find_process(record);
  if (!process || !*process) return {};
  auto held = open_file(fmt::format("/proc/{}/fd/{}", record.launcher, fd), O_PATH);
  // A parent whose child still runs was the launcher all along, and has closed nothing.
  const auto facts = process_facts(record.pid);
  if (!held || !facts || facts->parent != record.launcher || has_exited(process->get())) return {};
  auto opened = open_file(fmt::format("/proc/self/fd/{}", held->get()), O_RDONLY);
  return opened ? std::move(*opened) : Fd();
}

}  // namespace sandbar::node

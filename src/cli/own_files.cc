#include "cli/own_files.h"

#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "base/spawn.h"
#include "cli/base_template.h"
#include "cli/images.h"
#include "node/images/image_store.h"
#include "node/kernel/process.h"
#include "node/kernel/rootless.h"
#include "node/oci/command.h"

namespace sandbar::cli {
namespace {

constexpr Duration kLongestBaseBuild = 60min;

// It keeps our variables, for the proxies among them. Standard output is for the `export` lines.
Result<> run_recipe(std::vector<std::string> command) {
  TRY_ASSIGN(const pid_t pid,
             spawn_program({command, {Spawn::kDevNull, STDERR_FILENO, STDERR_FILENO}},
                           "run " + command[0]));
  TRY_ASSIGN(const Fd process, node::open_process(pid));
  pollfd end{.fd = process.get(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(::poll(&end, 1, static_cast<int>(kLongestBaseBuild / 1ms))) == 0) {
    node::send_signal(process.get(), SIGTERM);
    return fail(Code::kTimeout, "{} took over {} minutes", command[0], kLongestBaseBuild / 1min);
  }
  const int32_t status = node::oci::wait_for_command(pid);
  if (status == 0) return {};
  return fail(Code::kUnavailable, "{} ended with status {}", command[0], status);
}

// A server must be able to start on a full disk, and then makes do with the image that it has.
Result<> import_own_image(const DataDir& data_dir, std::string_view name, const Path& archive) {
  Result<> imported = import_into(data_dir, name, archive);
  if (!imported.failed_with(Code::kNoSpace) || !node::ImageStore(data_dir.images()).find(name)) {
    return imported;
  }
  log::warn("{}", imported.error().message);
  return {};
}

}  // namespace

Path program_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

Path shared_file(std::string_view name) {
  return program_folder().parent_path() / "share/sandbar" / name;
}

Result<Path> provide_base_archive(const DataDir& data_dir) {
  Path archive = shared_file(kBaseArchive);
  if (std::filesystem::exists(archive)) return archive;
  if (node::ImageStore(data_dir.images()).find(kBaseImage)) return Path();
  const Path recipe = shared_file(kBaseRecipe);
  if (!std::filesystem::exists(recipe)) {
    return fail(Code::kNotFound, "the base image is missing: `make build` puts it at {}",
                archive.native());
  }
  Path built = data_dir.path() / kBaseArchive;
  std::vector<std::string> command{recipe, built};
  if (node::is_rootless()) command.emplace_back("--rootless");
  log::info("this data folder has no image {} yet: building it from Debian's packages", kBaseImage);
  if (const Result<> made = run_recipe(std::move(command)); !made) {
    return fail(made.error().code,
                "build the base image: {}. It needs mmdebstrap and a way to Debian's mirrors; or "
                "bring an archive, and run `sandbar image import {} ARCHIVE --data-dir {}`",
                made.error().message, kBaseImage, data_dir.path().native());
  }
  return built;
}

Result<> import_own_images(const DataDir& data_dir, const Path& base_archive) {
  const Path executor = shared_file("task-executor.tar");
  if (std::filesystem::exists(executor)) {
    TRY(import_own_image(data_dir, "sandbar/task-executor", executor));
  }
  if (base_archive.empty()) return {};
  Result<> imported = import_own_image(data_dir, kBaseImage, base_archive);
  if (base_archive.parent_path() == data_dir.path()) ::unlink(base_archive.c_str());
  return imported;
}

}  // namespace sandbar::cli

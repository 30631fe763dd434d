#include "executor/container_log.h"

#include <sys/stat.h>
#include <unistd.h>

#include "agent/tasks/record.h"
#include "executor/container_plan.h"

namespace sandbar::executor {
namespace {

constexpr size_t kLogChunkBytes = size_t{256} << 10U;

bool has_been_replaced(const Path& path, int file) {
  struct stat named{};
  struct stat held{};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(file, &held) == 0 &&
         named.st_ino != held.st_ino;
}

}  // namespace

Result<ContainerLog> ContainerLog::open(const Path& folder) {
  TRY_ASSIGN(auto output, tasks::OutputFile::create(folder / tasks::kOutputFile));
  TRY_ASSIGN(auto errors, tasks::OutputFile::create(folder / tasks::kErrorsFile));
  return ContainerLog(folder / kContainerLogFile, std::move(output), std::move(errors));
}

ContainerLog::ContainerLog(Path source, tasks::OutputFile output, tasks::OutputFile errors)
    : path_(std::move(source)), outputs_{std::move(output), std::move(errors)} {}

bool ContainerLog::copy() {
  if (!source_) {
    auto file = open_file(path_, O_RDONLY);
    if (!file) return false;
    source_ = std::move(*file);
  }
  const bool rotated = has_been_replaced(path_, source_.get());  // By the kubelet.
  const size_t held = unfinished_.size();
  unfinished_.resize(held + kLogChunkBytes);
  const ssize_t count = ::read(source_.get(), unfinished_.data() + held, kLogChunkBytes);
  unfinished_.resize(held + std::max<ssize_t>(count, 0));
  std::string_view rest = unfinished_;
  for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;
       rest.remove_prefix(end + 1)) {
    take_line(rest.substr(0, end + 1));
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  if (count <= 0 && rotated) source_ = {};
  return count > 0 || rotated;
}

// "<time> <stream> <F for a full line, or P for a part> <text>\n"
void ContainerLog::take_line(std::string_view line) {
  const auto [stream, tagged] = cut(cut(line, ' ').second, ' ');
  auto [tag, text] = cut(tagged, ' ');
  if (tag.starts_with('P') && !text.empty()) text.remove_suffix(1);
  outputs_[stream == "stderr" ? 1 : 0].append(text);
}

std::string ContainerLog::finish() {
  for (tasks::OutputFile& output : outputs_) output.flush();
  return outputs_[0].trouble().empty() ? outputs_[1].trouble() : outputs_[0].trouble();
}

}  // namespace sandbar::executor

#include "node/kernel/freezer.h"

#include <unistd.h>

namespace sandbar::node {
namespace {

constexpr const char* kFreezerV2 = "cgroup.freeze";
constexpr const char* kFreezerV1 = "freezer.state";

Path freezer_control(const std::vector<std::string>& cgroups) {
  for (const Path cgroup : cgroups) {
    for (const char* name : {kFreezerV2, kFreezerV1}) {
      if (::access((cgroup / name).c_str(), F_OK) == 0) return cgroup / name;
    }
  }
  return {};
}

bool file_says(const Path& file, std::string_view words) {
  const auto text = read_file(file);
  return text && text->find(words) != std::string::npos;
}

}  // namespace

Path freezer_of(const std::vector<std::string>& cgroups) {
  return freezer_control(cgroups).parent_path();
}

Result<> set_frozen(const std::vector<std::string>& cgroups, bool frozen) {
  const Path control = freezer_control(cgroups);
  if (control.empty()) {
    return frozen ? fail(Code::kUnsupported, "the container has no freezer cgroup") : Result<>();
  }
  TRY_ASSIGN(const Fd file, open_file(control, O_WRONLY));
  if (control.filename() == kFreezerV2) return write_all(file.get(), frozen ? "1" : "0");
  return write_all(file.get(), frozen ? "FROZEN" : "THAWED");
}

Frost frost_of(const std::vector<std::string>& cgroups) {
  const Path control = freezer_control(cgroups);
  if (control.filename() == kFreezerV2) {
    if (!file_says(control, "1")) return Frost::kThawed;
    const bool still = file_says(control.parent_path() / "cgroup.events", "frozen 1");
    return still ? Frost::kFrozen : Frost::kFreezing;
  }
  if (control.empty() || file_says(control, "THAWED")) return Frost::kThawed;
  return file_says(control, "FROZEN") ? Frost::kFrozen : Frost::kFreezing;
}

}  // namespace sandbar::node

#include "node/pods/id_ranges.h"

#include <unistd.h>

#include "node/kernel/tree.h"
#include "node/launcher/requests.h"

namespace sandbar::node {
namespace {

constexpr const char* kNumbersFolder = "/run/sandbar-pods";

Path number_link(unsigned number) { return Path(kNumbersFolder) / std::to_string(number); }

Path holder_of(const Path& link) {
  std::error_code ignored;
  return std::filesystem::read_symlink(link, ignored);
}

Result<> link_number(const Path& folder, unsigned number) {
  int linked = ::symlink(folder.c_str(), number_link(number).c_str());
  // Another data folder's reset removes the folder when it is empty.
  for (int tries = 0; tries < 3 && linked != 0 && errno == ENOENT; ++tries) {
    TRY(make_dirs(kNumbersFolder));
    linked = ::symlink(folder.c_str(), number_link(number).c_str());
  }
  if (linked != 0) return os_fail("reserve user ids in {}", kNumbersFolder);
  return {};
}

}  // namespace

uint32_t id_base_of(unsigned number) { return 0x40000000U + (number * kIdsPerPod); }

Result<unsigned> take_pod_number(const Path& folder, unsigned first) {
  for (unsigned tried = 0; tried < kPodNumbers; ++tried) {
    const unsigned number = (first + tried) % kPodNumbers;
    const auto linked = link_number(folder, number);
    if (linked) return number;
    if (!linked.failed_with(Code::kAlreadyExists)) return linked.error();
  }
  return fail(Code::kExhausted, "this machine has its limit of {} pods: see {}", kPodNumbers,
              kNumbersFolder);
}

void keep_pod_number(const Path& folder, unsigned number) { (void)link_number(folder, number); }

void free_pod_number(const Path& folder, unsigned number) {
  if (holder_of(number_link(number)) == folder) ::unlink(number_link(number).c_str());
}

void free_unused_pod_numbers(const Path& parent) {
  for (const std::string& name : list_folder(kNumbersFolder)) {
    const Path link = Path(kNumbersFolder) / name;
    const Path holder = holder_of(link);
    if (holder.parent_path() == parent && ::access(holder.c_str(), F_OK) != 0) {
      ::unlink(link.c_str());
    }
  }
  ::rmdir(kNumbersFolder);
}

}  // namespace sandbar::node

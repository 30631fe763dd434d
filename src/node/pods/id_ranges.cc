#include "node/pods/id_ranges.h"

#include <unistd.h>

#include "node/kernel/rootless.h"
#include "node/kernel/tree.h"
#include "node/launcher/requests.h"

namespace sandbar::node {
namespace {

// Without root a number gives only an IP, so each data folder has its own.
Path numbers_folder(const Path& pods) {
  return is_rootless() ? pods.parent_path() / "numbers" : "/run/sandbar-pods";
}

Path number_link(const Path& folder, unsigned number) {
  return numbers_folder(folder.parent_path()) / std::to_string(number);
}

Path holder_of(const Path& link) {
  std::error_code ignored;
  return std::filesystem::read_symlink(link, ignored);
}

Result<> link_number(const Path& folder, unsigned number) {
  const Path link = number_link(folder, number);
  int linked = ::symlink(folder.c_str(), link.c_str());
  // Another data folder's reset removes the folder when it is empty.
  for (int tries = 0; tries < 3 && linked != 0 && errno == ENOENT; ++tries) {
    TRY(make_dirs(link.parent_path()));
    linked = ::symlink(folder.c_str(), link.c_str());
  }
  if (linked != 0) return os_fail("reserve user ids in {}", link.parent_path().native());
  return {};
}

}  // namespace

uint32_t id_base_of(unsigned number) {
  return is_rootless() ? 0 : 0x40000000U + (number * kIdsPerPod);
}

Result<unsigned> take_pod_number(const Path& folder, unsigned first) {
  for (unsigned tried = 0; tried < kPodNumbers; ++tried) {
    const unsigned number = (first + tried) % kPodNumbers;
    const auto linked = link_number(folder, number);
    if (linked) return number;
    if (!linked.failed_with(Code::kAlreadyExists)) return linked.error();
  }
  return fail(Code::kExhausted, "this machine has its limit of {} pods: see {}", kPodNumbers,
              numbers_folder(folder.parent_path()).native());
}

void keep_pod_number(const Path& folder, unsigned number) { (void)link_number(folder, number); }

void free_pod_number(const Path& folder, unsigned number) {
  if (holder_of(number_link(folder, number)) == folder)
    ::unlink(number_link(folder, number).c_str());
}

void free_unused_pod_numbers(const Path& parent) {
  const Path numbers = numbers_folder(parent);
  for (const std::string& name : list_folder(numbers)) {
    const Path link = numbers / name;
    const Path holder = holder_of(link);
    if (holder.parent_path() == parent && ::access(holder.c_str(), F_OK) != 0) {
      ::unlink(link.c_str());
    }
  }
  ::rmdir(numbers.c_str());
}

}  // namespace sandbar::node

#include "node/images/layer_tree.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "base/text.h"
#include "node/kernel/attributes.h"
#include "node/kernel/tree.h"

namespace sandbar::node::images {
namespace {

constexpr size_t kMaxEntryName = 2048;
constexpr size_t kMaxEntryDepth = 256;
constexpr int kMaxLinksInName = 40;  // As in the kernel.
constexpr std::string_view kOpaqueMark = "overlay.opaque";

struct Lookup {
  std::optional<struct stat> found;
  bool hides_lower = false;
  Fd parent;
};

Lookup look_up(const Path& layer, StepSpan steps) {
  Lookup lookup;
  auto folder = open_folder(AT_FDCWD, layer.native());
  if (folder) lookup.found = stat_entry(folder->get(), ".");
  for (const std::string& step : steps) {
    if (!folder) return {.hides_lower = true};
    lookup.hides_lower = lookup.hides_lower || is_opaque(folder->get());
    lookup.found = stat_entry(folder->get(), step);
    if (!lookup.found) break;
    if (is_whiteout(*lookup.found)) return {.hides_lower = true};
    lookup.parent = std::move(*folder);
    folder = open_folder(lookup.parent.get(), step);
  }
  return lookup;
}

Lookup look_up_in_stack(std::span<const Path> layers, StepSpan steps) {
  for (size_t i = layers.size(); i-- > 0;) {
    Lookup lookup = look_up(layers[i], steps);
    if (lookup.found || lookup.hides_lower) return lookup;
  }
  return {};
}

}  // namespace

Result<Steps> steps_of(std::string_view name) {
  if (name.size() > kMaxEntryName) {
    return fail(Code::kTooLarge, "the name is longer than {} bytes", kMaxEntryName);
  }
  Steps steps;
  for (const std::string_view step : split(name, '/')) {
    if (step == "..") return fail(Code::kInvalid, "a name may not hold \"..\"");
    if (!step.empty() && step != ".") steps.emplace_back(step);
  }
  if (steps.size() > kMaxEntryDepth) {
    return fail(Code::kTooLarge, "the name is more than {} folders deep", kMaxEntryDepth);
  }
  return steps;
}

Result<Fd> open_folder(int parent, const std::string& name) {
  Fd folder(::openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (folder) return folder;
  if (errno == ENOTDIR || errno == ELOOP) {
    return fail(Code::kInvalid, "{} is a link or a file, not a folder", quote(name));
  }
  const int cause = errno;
  return from_errno(cause, "open " + quote(name));
}

Result<Fd> open_folder(int root, StepSpan steps) {
  TRY_ASSIGN(Fd folder, open_folder(root, std::string(".")));
  for (const std::string& step : steps) {
    TRY_ASSIGN(folder, open_folder(folder.get(), step));
  }
  return folder;
}

std::optional<struct stat> stat_entry(int parent, const std::string& name) {
  struct stat status{};
  if (::fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  return status;
}

bool is_whiteout(const struct stat& status) {
  return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

Result<> make_whiteout(int parent, const std::string& name) {
  if (::mknodat(parent, name.c_str(), S_IFCHR, 0) != 0) return os_fail("create a whiteout");
  return {};
}

bool is_opaque(int folder) {
  return ::fgetxattr(folder, mark_name(kOpaqueMark).c_str(), nullptr, 0) > 0;
}

Result<> make_opaque(int folder) {
  if (::fsetxattr(folder, mark_name(kOpaqueMark).c_str(), "y", 1, 0) != 0) {
    return os_fail("set {}", kOpaqueMark);
  }
  return {};
}

// Its folders are marked too, so that none is searched twice.
// NOLINTNEXTLINE(misc-no-recursion): to kMaxEntryDepth.
Result<> make_tree_opaque(int folder) {
  if (is_opaque(folder)) return {};
  struct stat before{};
  if (::fstat(folder, &before) != 0) return os_fail("stat");
  TRY_ASSIGN(const auto names, read_folder(folder));
  for (const std::string& name : names) {
    const auto status = stat_entry(folder, name);
    if (status && S_ISDIR(status->st_mode)) {
      TRY_ASSIGN(const Fd inner, open_folder(folder, name));
      TRY(make_tree_opaque(inner.get()));
    } else if (status && is_whiteout(*status) && ::unlinkat(folder, name.c_str(), 0) != 0) {
      return os_fail("remove a whiteout");
    }
  }
  const std::array times{before.st_atim, before.st_mtim};
  if (::futimens(folder, times.data()) != 0) return os_fail("set the time");
  return make_opaque(folder);
}

std::optional<struct stat> stat_in_stack(std::span<const Path> layers, StepSpan steps) {
  return look_up_in_stack(layers, steps).found;
}

Result<Steps> resolve_in_stack(std::span<const Path> layers, StepSpan steps) {
  Steps done;
  Steps left(steps.rbegin(), steps.rend());
  for (int links = 0; !left.empty();) {
    std::string step = std::move(left.back());
    left.pop_back();
    if (step == ".." && !done.empty()) done.pop_back();
    if (step.empty() || step == "." || step == "..") continue;
    done.push_back(std::move(step));
    const Lookup lookup = look_up_in_stack(layers, done);
    if (!lookup.found || !S_ISLNK(lookup.found->st_mode)) continue;
    if (++links > kMaxLinksInName) {
      return fail(Code::kInvalid, "the name leads through more than {} links", kMaxLinksInName);
    }
    TRY_ASSIGN(const std::string target, read_link(lookup.parent.get(), done.back()));
    done.resize(target.starts_with('/') ? 0 : done.size() - 1);
    const auto more = split(target, '/');
    for (size_t i = more.size(); i-- > 0;) left.emplace_back(more[i]);
  }
  return steps_of(join(done, "/"));
}

}  // namespace sandbar::node::images

#include "node/checkpoints/flatten.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>
#include <optional>

#include "node/images/layer_tree.h"
#include "node/kernel/tree.h"
#include "node/kernel/tree_copy.h"

namespace sandbar::node {
namespace {

using images::Steps;

constexpr const char* kRedirectAttribute = "trusted.overlay.redirect";

// A renamed folder says under what name, or what absolute path, the layers below have its content.
std::string redirect_of(int folder) {
  std::string text(PATH_MAX, '\0');
  text.resize(std::max<ssize_t>(0, ::fgetxattr(folder, kRedirectAttribute, text.data(), PATH_MAX)));
  return text;
}

// All that makes up one folder of a stack.
struct StackedFolder {
  std::vector<Fd> folders;     // Highest first.
  std::optional<Steps> below;  // Where it goes on under the stack, if it does.
};

// Looks into one more layer, as overlayfs does.
Result<> descend(const Path& layer, StackedFolder& found) {
  TRY_ASSIGN(Fd folder, open_file(layer, kFolderFlags));
  Steps below;
  bool ends = false;
  for (const std::string& step : found.below.value_or(Steps())) {
    below.push_back(step);
    const auto facts = folder ? images::stat_entry(folder.get(), step) : std::nullopt;
    if (!facts || !S_ISDIR(facts->st_mode)) {
      ends = ends || facts.has_value();
      folder = {};
      continue;
    }
    TRY_ASSIGN(folder, open_file(step, kFolderFlags, 0, folder.get()));
    const std::string redirect = redirect_of(folder.get());
    if (images::is_opaque(folder.get())) {
      ends = true;
    } else if (redirect.starts_with('/')) {
      TRY_ASSIGN(below, images::steps_of(redirect));
      ends = false;
    } else if (!redirect.empty()) {
      below.back() = redirect;
    }
  }
  if (folder) found.folders.push_back(std::move(folder));
  found.below = ends ? std::nullopt : std::optional(std::move(below));
  return {};
}

Result<StackedFolder> find_folder(std::span<const Path> layers, std::optional<Steps> path) {
  StackedFolder found{.below = std::move(path)};
  for (size_t i = layers.size(); i-- > 0 && found.below;) TRY(descend(layers[i], found));
  return found;
}

class Flattening {
 public:
  Flattening(std::span<const Path> image, std::span<const Path> layers)
      : image_(image), layers_(layers) {}

  // `expected` is where overlayfs would look below this folder if it had no mark.
  Result<> fill(int to, const std::optional<Steps>& expected) {
    if (path_.size() > kDeepestTree) return fail(Code::kTooLarge, "folders nest too deep");
    TRY_ASSIGN(StackedFolder stack, find_folder(layers_, path_));
    if (stack.folders.empty()) return fail(Code::kInternal, "a layer is being changed");
    TRY_ASSIGN(const auto subfolders, link_entries(stack, to));
    stack.folders.resize(1);
    for (const std::string& name : subfolders) {
      if (::mkdirat(to, name.c_str(), 0700) != 0) return os_fail("create {}", quote(name));
      TRY_ASSIGN(const Fd folder, open_file(name, kFolderFlags, 0, to));
      std::optional<Steps> inner = stack.below;
      if (inner) inner->push_back(name);
      path_.push_back(name);
      TRY(fill(folder.get(), inner));
      path_.pop_back();
    }
    struct stat facts{};
    if (::fstat(stack.folders[0].get(), &facts) != 0) return os_fail("read a folder");
    TRY(copy_attributes(stack.folders[0].get(), to, ".", facts, {}));
    return mark(to, stack.below, expected);
  }

 private:
  // Gives the names of the folders, which cannot be linked.
  Result<std::vector<std::string>> link_entries(const StackedFolder& stack, int to) const {
    std::map<std::string, int> highest;
    for (const Fd& folder : stack.folders) {
      TRY_ASSIGN(auto names, read_folder(folder.get()));
      for (std::string& name : names) highest.try_emplace(std::move(name), folder.get());
    }
    TRY_ASSIGN(const StackedFolder under, find_folder(image_, stack.below));
    std::vector<std::string> subfolders;
    for (const auto& [name, folder] : highest) {
      const auto facts = images::stat_entry(folder, name);
      if (!facts) return os_fail("read {}", quote(name));
      if (S_ISDIR(facts->st_mode)) {
        subfolders.push_back(name);
      } else if (images::is_whiteout(*facts)) {
        // In a folder that only one layer has, overlayfs would list it.
        if (!under.folders.empty()) TRY(images::make_whiteout(to, name));
      } else if (::linkat(folder, name.c_str(), to, name.c_str(), 0) != 0) {
        return os_fail("link {}", quote(name));
      }
    }
    return subfolders;
  }

  static Result<> mark(int folder, const std::optional<Steps>& below,
                       const std::optional<Steps>& expected) {
    ::fremovexattr(folder, kRedirectAttribute);
    if (below == expected) return {};
    if (!below) return images::make_opaque(folder);
    const std::string path = "/" + join(*below, "/");
    if (::fsetxattr(folder, kRedirectAttribute, path.data(), path.size(), 0) == 0) return {};
    return os_fail("set {}", kRedirectAttribute);
  }

  std::span<const Path> image_;
  std::span<const Path> layers_;
  Steps path_;
};

}  // namespace

Result<> flatten_layers(std::span<const Path> image, std::span<const Path> layers, const Path& to) {
  TRY_ASSIGN(const Fd top, open_file(to, kFolderFlags));
  return Flattening(image, layers).fill(top.get(), Steps());
}

}  // namespace sandbar::node

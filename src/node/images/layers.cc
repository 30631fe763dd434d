#include "node/images/layers.h"

#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "base/digest.h"
#include "base/encoding.h"
#include "node/images/image_name.h"
#include "node/images/layer_tree.h"
#include "node/images/unpack.h"
#include "node/kernel/attributes.h"

namespace sandbar::node::images {
namespace {

// On a layer's root. No archive can set it, and no pod can see it.
constexpr std::string_view kSizeMark = "sandbar.bytes";

Source hashed(Source source, Sha256& hash) {
  return [source = std::move(source), &hash] {
    auto bytes = source();
    if (bytes) hash.update(*bytes);
    return bytes;
  };
}

Result<> note_size(const Path& root) {
  constexpr uint64_t kBlockBytes = 512;
  uint64_t bytes = 0;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(root, error), end; entry != end;
       entry.increment(error)) {
    const auto status = stat_entry(AT_FDCWD, entry->path());
    if (!status) continue;
    bytes += status->st_blocks * kBlockBytes / (S_ISDIR(status->st_mode) ? 1 : status->st_nlink);
  }
  if (error) return from_errno(error.value(), "measure the layer");
  const std::string text = std::to_string(bytes);
  if (::setxattr(root.c_str(), mark_name(kSizeMark).c_str(), text.data(), text.size(), 0) != 0) {
    return os_fail("note the layer's size");
  }
  return {};
}

}  // namespace

Result<Fd> open_images(const Path& folder) {
  TRY(make_dirs(folder));
  TRY_ASSIGN(Fd top, open_file(folder, O_RDONLY | O_DIRECTORY));
  // Layers hold setuid programs that root owns.
  if (::fchmod(top.get(), 0700) != 0) return os_fail("close {} to others", folder.native());
  for (const char* part : {"names", "layers"}) TRY(make_dirs(folder / part));
  return top;
}

Result<Fd> lock_images(const Path& folder) {
  TRY_ASSIGN(Fd top, open_images(folder));
  if (TEMP_FAILURE_RETRY(::flock(top.get(), LOCK_EX)) != 0) {
    return os_fail("lock {}", folder.native());
  }
  return top;
}

std::string layer_name(std::string_view below, std::string_view diff_id) {
  if (below.empty()) return std::string(cut(diff_id, ':').second);
  return to_hex(sha256(fmt::format("sha256:{} {}", below, diff_id)));
}

std::vector<std::string> names_of(std::span<const Path> layers) {
  std::vector<std::string> names;
  for (const Path& root : layers) names.push_back(root.filename());
  return names;
}

Result<> make_layer(Source stored, const LayerBlob& blob, const Path& root,
                    std::span<const Path> lower, const ImageLimits& limits) {
  Sha256 stored_hash;
  Sha256 tar_hash;
  const bool has_own_digest = !blob.digest.empty() && blob.digest != blob.diff_id;
  if (has_own_digest) stored = hashed(std::move(stored), stored_hash);
  const Source tar = hashed(decompress(std::ref(stored), limits.bytes), tar_hash);
  TRY(unpack_layer(std::ref(tar), root, lower, limits));
  // Digests cover the padding too.
  TRY(drain(tar));
  TRY(drain(stored));
  if (has_own_digest) TRY(check_digest(blob.digest, as_digest(stored_hash.finish())));
  TRY(check_digest(blob.diff_id, as_digest(tar_hash.finish())));
  return note_size(root);
}

std::optional<uint64_t> layer_size(const Path& root) {
  std::array<char, 20> text{};
  const ssize_t length =
      ::getxattr(root.c_str(), mark_name(kSizeMark).c_str(), text.data(), text.size());
  if (length <= 0) return std::nullopt;
  return parse_number<uint64_t>({text.data(), static_cast<size_t>(length)});
}

Result<> stack_layer(std::vector<Path>& stack, const Path& root) {
  // Overlayfs pays no heed to the mark on a layer's root.
  TRY_ASSIGN(const Fd top, open_folder(AT_FDCWD, root.native()));
  if (is_opaque(top.get())) stack.clear();
  stack.push_back(root);
  return {};
}

Result<> publish_layers(const Path& folder, const Path& drafts,
                        std::span<const std::string> names) {
  if (names.empty()) return {};
  TRY_ASSIGN(const Fd top, open_file(folder, O_RDONLY | O_DIRECTORY));
  if (::syncfs(top.get()) != 0) return os_fail("sync {}", folder.native());
  for (const std::string& name : names) {
    const Path target = folder / "layers" / name;
    if (stat_entry(AT_FDCWD, target)) continue;
    if (::rename((drafts / name).c_str(), target.c_str()) != 0 && errno != ENOTEMPTY) {
      return os_fail("move a layer into place");
    }
  }
  return sync_folder(folder / "layers");
}

Result<> sync_folder(const Path& path) {
  TRY_ASSIGN(const Fd folder, open_file(path, O_RDONLY | O_DIRECTORY));
  if (::fsync(folder.get()) != 0) return os_fail("sync {}", path.native());
  return {};
}

}  // namespace sandbar::node::images

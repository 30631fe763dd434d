#include "node/checkpoints/tree_sum.h"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <memory>

#include "node/kernel/tree.h"
#include "node/kernel/tree_copy.h"

namespace sandbar::node {
namespace {

constexpr size_t kSumBlock = 4096;
constexpr size_t kSumStretch = 64 * kSumBlock;
// With more, one sync of the file system is quicker than one for each.
constexpr size_t kMostSingleSyncs = 96;

struct TreeEntry {
  int folder;
  const std::string& name;
  size_t depth;
  struct stat facts{};
};
using EntryVisitor = std::function<Result<>(const TreeEntry&)>;

Result<> walk_entry(TreeEntry entry, const EntryVisitor& visit) {
  if (::fstatat(entry.folder, entry.name.c_str(), &entry.facts, AT_SYMLINK_NOFOLLOW) != 0) {
    return os_fail("read {}", quote(entry.name));
  }
  TRY(visit(entry));
  if (!S_ISDIR(entry.facts.st_mode)) return {};
  if (entry.depth > kDeepestTree) return fail(Code::kTooLarge, "folders nest too deep");
  TRY_ASSIGN(const Fd folder, open_file(entry.name, kFolderFlags, 0, entry.folder));
  TRY_ASSIGN(const auto names, read_folder(folder.get()));
  for (const std::string& name : names) {
    TRY(walk_entry({folder.get(), name, entry.depth + 1}, visit));
  }
  return {};
}

Result<> walk_tree(const Path& top, const EntryVisitor& visit) {
  TRY_ASSIGN(const Fd folder, open_file(top, kFolderFlags));
  return walk_entry({folder.get(), ".", 0}, visit);
}

class Summer {
 public:
  Summer() { ::XXH3_128bits_reset(state_.get()); }

  template <class... Numbers>
  void add_numbers(Numbers... numbers) {
    const std::array<uint64_t, sizeof...(numbers)> all{static_cast<uint64_t>(numbers)...};
    ::XXH3_128bits_update(state_.get(), all.data(), sizeof all);
  }

  void add(std::string_view bytes) {
    add_numbers(bytes.size());
    ::XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
  }

  void add_entry(const TreeEntry& entry) {
    ++sum_.entries;
    add(entry.name);
    add_numbers(entry.depth, entry.facts.st_mode, entry.facts.st_uid, entry.facts.st_gid,
                entry.facts.st_rdev, S_ISDIR(entry.facts.st_mode) ? 0 : entry.facts.st_size);
  }

  // A block of zeros counts as a hole, so that the sum does not depend on how a file is stored.
  Result<> add_content(const TreeEntry& entry) {
    TRY_ASSIGN(const Fd file, open_file(entry.name, O_RDONLY | O_NOFOLLOW, 0, entry.folder));
    buffer_.resize(kSumStretch);
    off_t at = 0;
    return for_each_extent(file.get(), [&](off_t from, off_t end) -> Result<> {
      for (at = std::max<off_t>(at, from - (from % off_t{kSumBlock})); at < end;) {
        const ssize_t got = ::pread(file.get(), buffer_.data(), buffer_.size(), at);
        if (got <= 0) return os_fail("read {}", quote(entry.name));
        for (std::string_view left(buffer_.data(), got); !left.empty();) {
          const std::string_view block = left.substr(0, kSumBlock);
          add_block(at, block);
          at += std::ssize(block);
          left.remove_prefix(block.size());
        }
      }
      return {};
    });
  }

  TreeSum finish() {
    const XXH128_hash_t hash = ::XXH3_128bits_digest(state_.get());
    sum_.sum = fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
    return sum_;
  }

 private:
  void add_block(off_t at, std::string_view block) {
    static const std::string kZeros(kSumBlock, '\0');
    if (std::string_view(kZeros).starts_with(block)) return;
    sum_.bytes += block.size();
    add_numbers(at);
    add(block);
  }

  std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t*)> state_{::XXH3_createState(),
                                                                         &::XXH3_freeState};
  std::string buffer_;
  TreeSum sum_;
};

}  // namespace

Result<TreeSum> sum_tree(const Path& top) {
  Summer summer;
  TRY(walk_tree(top, [&](const TreeEntry& entry) -> Result<> {
    summer.add_entry(entry);
    TRY_ASSIGN(const StringMap xattrs, read_xattrs(entry.folder, entry.name));
    for (const auto& [name, value] : xattrs) {
      if (name == "security.selinux") continue;  // The host's own label, which it may change.
      summer.add(name);
      summer.add(value);
    }
    if (S_ISLNK(entry.facts.st_mode)) {
      TRY_ASSIGN(const std::string target, read_link(entry.folder, entry.name));
      summer.add(target);
    }
    return S_ISREG(entry.facts.st_mode) ? summer.add_content(entry) : Result<>();
  }));
  return summer.finish();
}

Result<TreeSum> stamp_tree(const Path& top) {
  Summer summer;
  TRY(walk_tree(top, [&](const TreeEntry& entry) -> Result<> {
    summer.add_entry(entry);
    // The top's own changes as the tree is moved into place.
    if (entry.depth > 0)
      summer.add_numbers(entry.facts.st_ctim.tv_sec, entry.facts.st_ctim.tv_nsec);
    return {};
  }));
  return summer.finish();
}

Result<> sync_tree(const Path& top) {
  std::vector<Fd> files;
  Result<> few = walk_tree(top, [&](const TreeEntry& entry) -> Result<> {
    if (!S_ISREG(entry.facts.st_mode) && !S_ISDIR(entry.facts.st_mode)) return {};
    if (files.size() == kMostSingleSyncs) return fail(Code::kTooLarge, "too many");
    TRY_ASSIGN(Fd file, open_file(entry.name, O_RDONLY | O_NOFOLLOW, 0, entry.folder));
    // All are begun before any is waited for, so that they share one commit of the journal.
    ::sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
    files.push_back(std::move(file));
    return {};
  });
  if (files.empty()) return few;
  const auto is_synced = [](const Fd& file) { return ::fsync(file.get()) == 0; };
  if (few ? std::ranges::all_of(files, is_synced) : ::syncfs(files[0].get()) == 0) return {};
  return os_fail("sync {}", top.native());
}

}  // namespace sandbar::node

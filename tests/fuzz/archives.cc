// The agent's reader of uploads, and the node's unpacking of layers.
#include "node/images/archives.h"

#include <sys/stat.h>

#include "agent/tar_reader.h"
#include "node/images/unpack.h"
#include "support/virtual_executor.h"
#include "target.h"

namespace sandbar::fuzz {
namespace {

namespace images = node::images;

constexpr size_t kTarBlock = 512;
constexpr size_t kSumAt = 148;
constexpr size_t kSumBytes = 8;

// No mutation would get past a header's checksum, so each is put right.
std::string with_checksums(std::string archive) {
  for (size_t at = 0; at + kTarBlock <= archive.size(); at += kTarBlock) {
    if (archive[at + kSumAt] == '\0') continue;
    archive.replace(at + kSumAt, kSumBytes, kSumBytes, ' ');
    unsigned sum = 0;
    for (const unsigned char byte : std::string_view(archive).substr(at, kTarBlock)) sum += byte;
    archive.replace(at + kSumAt, kSumBytes - 1, fmt::format("{:07o}", sum));
  }
  return archive;
}

Task<Result<std::string_view>> next_piece(std::string_view& rest, size_t piece) {
  co_return take(rest, piece);
}

Task<Result<std::string>> read_members(std::string_view input, size_t piece) {
  agent::TarReader reader([&] { return next_piece(input, piece); });
  for (std::string outline;;) {
    CO_TRY_ASSIGN(const auto entry, co_await reader.next());
    if (!entry) co_return outline;
    outline += fmt::format("<{} {} {} {}>", entry->path, entry->link, entry->mode, entry->modified);
    for (std::string_view content = " "; !content.empty(); outline += content) {
      CO_TRY_ASSIGN(content, co_await reader.read());
    }
  }
}

std::string members_in(std::string_view input, size_t piece) {
  const auto outline = VirtualExecutor().finish(read_members(input, piece));
  require(outline || outline.failed_with(Code::kInvalid), "a bad archive is called invalid");
  return outline ? *outline : "refused";
}

void fuzz_tar(std::string_view input) {
  require_same_in_pieces(with_checksums(std::string(input)), members_in);
}

// Three steps, of few names, so that entries meet.
std::string path_from(unsigned char choice) {
  constexpr std::array<std::string_view, 4> kFolders{"", "a/", "b/", "../"};
  constexpr std::array<std::string_view, 8> kLast{
      "a", "b", ".", "..", "secret", ".wh..wh..opq", ".wh.a", ".wh.secret"};
  return fmt::format("{}{}{}", kFolders.at(choice & 3U), kFolders.at(choice >> 2U & 3U),
                     kLast.at(choice >> 4U & 7U));
}

// libarchive reads the bytes, so the input chooses entries: a kind, a name and a link's target.
std::vector<images::Entries> layers_from(std::string_view input, const Path& outside) {
  constexpr size_t kMostEntries = 12;
  std::vector<images::Entries> layers(1);
  for (input = input.substr(0, 3 * kMostEntries); input.size() >= 3; input.remove_prefix(3)) {
    const std::string name = path_from(input[1]);
    const std::string target = path_from(input[2]);
    const images::Entries choices{{name, "content", S_IFREG | 04777, false, 7},
                                  images::folder_entry(name, 0777),
                                  images::symlink_entry(name, target),
                                  images::symlink_entry(name, outside),
                                  images::symlink_entry(name, outside / "secret"),
                                  images::hard_link_entry(name, target),
                                  {name, "", S_IFIFO | 0666}};
    const size_t kind = static_cast<unsigned char>(input[0]) % (choices.size() + 1);
    if (kind == choices.size()) {
      layers.emplace_back();
    } else {
      layers.back().push_back(choices[kind]);
    }
  }
  return layers;
}

// Any change to a file or a folder shows in this.
std::string stamp_of(const Path& path) {
  struct stat status{};
  require(::lstat(path.c_str(), &status) == 0, "nothing outside is removed");
  return fmt::format("{} {} {} {} {}", status.st_nlink, status.st_mode, status.st_uid,
                     status.st_mtim.tv_sec, status.st_ctim.tv_nsec);
}

void fuzz_layers(std::string_view input) {
  const TempDir temp;
  const Path outside = temp.path() / "outside";
  const Path parent = temp.path() / "layers";
  make_dirs(outside).value();
  make_dirs(parent).value();
  write_file(outside / "secret", "secret").value();
  for (const Path& path : {outside / "secret", outside, temp.path()}) {
    std::filesystem::last_write_time(path, {});
  }
  const auto stamps = [&] {
    return stamp_of(outside / "secret") + stamp_of(outside) + stamp_of(temp.path());
  };
  const std::string before = stamps();
  std::vector<Path> lower;
  ptrdiff_t tried = 0;
  for (const images::Entries& entries : layers_from(input, outside)) {
    const std::string tar = images::tar_of(entries);
    std::string_view rest = tar;
    const Path root = parent / std::to_string(++tried);
    const auto source = [&]() -> Result<std::string_view> { return take(rest, tar.size()); };
    if (images::unpack_layer(source, root, lower, {})) lower.push_back(root);
  }
  require(stamps() == before, "nothing outside a layer changes");
  require(std::distance(std::filesystem::directory_iterator(parent), {}) <= tried,
          "nothing is made beside a layer");
}

}  // namespace

std::vector<Target> archive_targets() {
  using namespace std::string_literals;
  const std::string tar = images::tar_of({{std::string(120, 'a'), "content"},
                                          images::symlink_entry("b", std::string(120, 'c')),
                                          images::folder_entry("d")});
  return {{"tar", fuzz_tar, {tar.substr(0, tar.find_last_not_of('\0') + 3 * kTarBlock)}},
          {"layers", fuzz_layers, {"\3\0\0\0\x41\0"s, "\1\0\0\7\0\0\5\x10\0\0\x60\0"s}}};
}

}  // namespace sandbar::fuzz

#include "agent/unpack.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "agent/body.h"
#include "agent/bounds.h"
#include "agent/reply.h"
#include "agent/tar_reader.h"
#include "agent/tree.h"

namespace sandbar::agent {
namespace {

constexpr size_t kMostUnpackedEntries = 1'000'000;
constexpr size_t kMostUnpackedLinkBytes = 16 * kMebibyte;

// Without "." and empty steps.
Result<std::string> inner_path(std::string_view path) {
  std::string inner;
  for (const std::string_view step : split(path, '/')) {
    if (step == ".." || path.starts_with('/') || step.find('\0') != std::string_view::npos) {
      return fail(Code::kInvalid, "the path {} leads out of the upload", quote(path));
    }
    if (!step.empty() && step != ".") inner = join_path(inner, step);
  }
  return inner;
}

// What stands before the first step that has a wildcard. The client has done the matching.
Result<std::string> fixed_part_of(std::string_view pattern) {
  if (const size_t wild = pattern.find_first_of("*?[{\\"); wild != std::string_view::npos) {
    pattern = pattern.substr(0, pattern.rfind('/', wild) + 1);
  }
  const std::string normal = Path(pattern).lexically_normal();
  return inner_path(normal);
}

bool is_folder_at(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

// Puts entries where Docker's COPY would. It merges into folders that exist, even through the
// image's links, and leaves their owners and modes alone. Files and links are replaced.
struct Placement {
  std::string source;
  std::string destination;
  bool into_folder = false;  // Also if the source is one file.
  Account owner;
  std::optional<mode_t> mode;
  std::set<std::string, std::less<>> own_links;
  size_t own_link_bytes = 0;

  [[nodiscard]] Result<std::string> target_of(std::string_view written, bool is_folder) const {
    TRY_ASSIGN(const std::string path, inner_path(written));
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      if (own_links.contains(std::string_view(path).substr(0, end))) {
        return fail(Code::kInvalid, "the path {} leads through a link in the upload", quote(path));
      }
    }
    if (path == source) {
      return into_folder && !is_folder ? join_path(destination, base_name(path)) : destination;
    }
    if (source.empty()) return join_path(destination, path);
    if (!path.starts_with(source + "/")) {
      return fail(Code::kInvalid, "the upload has {}, which is not in {}", quote(path),
                  quote(source));
    }
    return join_path(destination, path.substr(source.size() + 1));
  }

  Task<Result<>> put(const TarReader::Entry& entry, TarReader& archive) {
    using enum TarReader::Type;
    if (entry.type == kOther) {
      co_return fail(Code::kInvalid, "{} is neither a file, a folder nor a link",
                     quote(entry.path));
    }
    CO_TRY_ASSIGN(const std::string target, target_of(entry.path, entry.type == kFolder));
    if (entry.type == kFolder && is_folder_at(target)) co_return Result<>();
    if (::unlink(target.c_str()) != 0 && errno != ENOENT) {
      co_return os_fail("replace {}", quote(target));
    }
    if (!is_folder_at(Path(target).parent_path())) CO_TRY(make_parents(target, owner));
    if (entry.type == kSymlink) co_return put_symlink(entry, target);
    if (entry.type == kHardLink) co_return put_hard_link(entry, target);
    if (entry.type == kFolder) {
      CO_TRY(make_folder(target, owner));
      CO_TRY_ASSIGN(const Fd folder, open_folder(target, /*follow_link=*/false));
      co_return stamp(folder, entry, target);
    }
    CO_TRY_ASSIGN(const Fd file, open_file(target, O_WRONLY | O_CREAT | O_EXCL));
    for (;;) {
      CO_TRY_ASSIGN(const std::string_view piece, co_await archive.read());
      if (piece.empty()) co_return stamp(file, entry, target);
      if (auto written = write_all(file.get(), piece); !written) {
        co_return written.error().within(quote(target));
      }
    }
  }

  Result<> put_symlink(const TarReader::Entry& entry, const std::string& target) {
    TRY_ASSIGN(std::string path, inner_path(entry.path));
    own_link_bytes += path.size();
    if (own_link_bytes > kMostUnpackedLinkBytes) {
      return fail(Code::kTooLarge, "the upload has too many links");
    }
    own_links.insert(std::move(path));
    if (::symlink(entry.link.c_str(), target.c_str()) != 0 ||
        (!owner.is_agent() && ::lchown(target.c_str(), owner.uid, owner.gid) != 0)) {
      return os_fail("make the link {}", quote(target));
    }
    return {};
  }

  [[nodiscard]] Result<> put_hard_link(const TarReader::Entry& entry,
                                       const std::string& target) const {
    TRY_ASSIGN(const std::string first, target_of(entry.link, /*is_folder=*/false));
    // A second name for a symbolic link would not be among `own_links`.
    if (struct stat status{}; ::lstat(first.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
      return fail(Code::kInvalid, "{} is a hard link to no file", quote(entry.path));
    }
    if (::link(first.c_str(), target.c_str()) != 0) return os_fail("link {}", quote(target));
    return {};
  }

  // The owner comes first, since a change of it clears the set-id bits.
  [[nodiscard]] Result<> stamp(const Fd& file, const TarReader::Entry& entry,
                               const std::string& target) const {
    TRY(give_to(owner, file.get()));
    const std::array<timespec, 2> times{{{.tv_sec = entry.modified}, {.tv_sec = entry.modified}}};
    if (::fchmod(file.get(), mode.value_or(entry.mode)) != 0 ||
        ::futimens(file.get(), times.data()) != 0) {
      return os_fail("set the mode and time of {}", quote(target));
    }
    return {};
  }
};

Result<Placement> placement_of(const net::RequestHead& request, const Settings& settings) {
  TRY_ASSIGN(const Caller caller, settings.caller(""));
  Placement placement{.owner = caller.account};
  TRY_ASSIGN(placement.source, fixed_part_of(request.parameter("source").value_or("")));
  const std::string given = request.parameter("destination").value_or("");
  const bool relative = !given.starts_with('/') && given != "~" && !given.starts_with("~/");
  TRY_ASSIGN(const std::string workdir, caller.resolve(""));
  TRY_ASSIGN(placement.destination, caller.resolve(relative ? join_path(workdir, given) : given));
  placement.into_folder =
      given.ends_with('/') || base_name(given) == "." || is_folder_at(placement.destination);
  if (const std::string owner = request.parameter("owner").value_or(""); !owner.empty()) {
    TRY_ASSIGN(placement.owner, caller.accounts.find(owner));
  }
  if (const std::string mode = request.parameter("mode").value_or(""); !mode.empty()) {
    mode_t bits = 0;
    const char* end = mode.data() + mode.size();
    if (std::from_chars(mode.data(), end, bits, 8).ptr != end || bits > 07777) {
      return fail(Code::kInvalid, "{} is no octal mode", quote(mode));
    }
    placement.mode = bits;
  }
  return placement;
}

struct BoundedBody {
  Body body;
  uint64_t limit = 0;
  uint64_t count = 0;

  Task<Result<std::string_view>> read() {
    CO_TRY_ASSIGN(const std::string_view piece, co_await body.read());
    count += piece.size();
    if (count <= limit) co_return piece;
    co_return fail(Code::kTooLarge, "the upload unpacks to more than its limit of {} MiB",
                   limit / kMebibyte);
  }
};

}  // namespace

Task<Result<>> serve_unpack(Executor& executor, net::Exchange& exchange, const Settings& settings) {
  const net::RequestHead& request = exchange.request();
  CO_TRY_ASSIGN(Placement placement, placement_of(request, settings));
  CO_TRY_ASSIGN(Body body, Body::of(executor, exchange));
  BoundedBody input{std::move(body),
                    parse_number<uint64_t>(request.parameter("limit").value_or("")).value_or(0)};
  TarReader archive([&input] { return input.read(); });
  for (size_t entries = 0; entries <= kMostUnpackedEntries; ++entries) {
    CO_TRY_ASSIGN(const std::optional<TarReader::Entry> entry, co_await archive.next());
    if (entry) {
      CO_TRY(co_await placement.put(*entry, archive));
      continue;
    }
    // gzip's checksum is at the very end.
    for (std::string_view rest = " "; !rest.empty();) {
      CO_TRY_ASSIGN(rest, co_await input.read());
    }
    co_await reply(exchange, 200, fmt::format(R"({{"entries":{}}})", entries));
    co_return Result<>();
  }
  co_return fail(Code::kTooLarge, "the upload has more than {} entries", kMostUnpackedEntries);
}

}  // namespace sandbar::agent

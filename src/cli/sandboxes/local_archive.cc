#include "cli/sandboxes/local_archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <memory>

#include "base/printable.h"
#include "base/text.h"

namespace sandbar::cli {
namespace {

using ArchivePtr = std::unique_ptr<archive, decltype(&archive_free)>;
constexpr size_t kArchiveBlockBytes = size_t{64} << 10U;

Error failure_of(const ArchivePtr& handle, std::string_view path) {
  const char* cause = archive_error_string(handle.get());
  const int number = archive_errno(handle.get());
  Error error = fail(Code::kInvalid, "copy {}: {}", quote(path),
                     printable(cause != nullptr ? cause : "the archive is damaged"));
  error.os_error = number == ECONNRESET ? EPIPE : number;
  return error;
}

Result<> copy_entry(const ArchivePtr& from, const ArchivePtr& to, archive_entry* entry) {
  const std::string path = archive_entry_pathname(entry);
  if (archive_write_header(to.get(), entry) < ARCHIVE_WARN) return failure_of(to, path);
  std::string buffer(kArchiveBlockBytes, '\0');
  while (archive_entry_size(entry) > 0) {
    const la_ssize_t count = archive_read_data(from.get(), buffer.data(), buffer.size());
    if (count < 0) return failure_of(from, path);
    if (count == 0) break;
    if (archive_write_data(to.get(), buffer.data(), count) < 0) return failure_of(to, path);
  }
  if (archive_write_finish_entry(to.get()) < ARCHIVE_WARN) return failure_of(to, path);
  return {};
}

bool is_copied(archive_entry* entry) {
  const mode_t type = archive_entry_filetype(entry);
  return type == AE_IFREG || type == AE_IFDIR || type == AE_IFLNK ||
         archive_entry_hardlink(entry) != nullptr;
}

// Where an entry of a sandbox's archive goes.
Result<std::string> place_of(const char* written, const std::string& name, const Path& target) {
  const std::string_view path = written != nullptr ? written : "";
  std::vector<std::string_view> steps = split(path, '/');
  std::erase_if(steps, [](std::string_view step) { return step.empty() || step == "."; });
  const bool named = name == "." || (!steps.empty() && steps.front() == name);
  if (!named || std::ranges::count(steps, "..") > 0) {
    return fail(Code::kForbidden, "the sandbox sent {}, which was not asked for", quote(path));
  }
  Path place = target;
  for (size_t at = name == "." ? 0 : 1; at < steps.size(); ++at) place /= steps[at];
  return place.native();
}

// libarchive would replace whatever is there, a device or a whole file for a folder included.
Result<> check_place(const std::string& place, archive_entry* entry, bool is_top) {
  const mode_t type =
      archive_entry_hardlink(entry) != nullptr ? AE_IFREG : archive_entry_filetype(entry);
  // A later copy into that name would follow it.
  if (is_top && (type == AE_IFLNK || archive_entry_hardlink(entry) != nullptr)) {
    return fail(Code::kForbidden, "the sandbox sent a link for {}", quote(place));
  }
  struct stat old{};
  if (::lstat(place.c_str(), &old) != 0) return {};
  if (S_ISDIR(old.st_mode) != (type == AE_IFDIR)) {
    return fail(Code::kInvalid, "a file and a folder cannot replace each other: {}", quote(place));
  }
  if (S_ISDIR(old.st_mode) || S_ISREG(old.st_mode) || (S_ISLNK(old.st_mode) && !is_top)) return {};
  return fail(Code::kInvalid, "{} is a link or a device: for a stream, use `sandbar exec ID cat`",
              quote(place));
}

}  // namespace

Result<> pack_as(const Path& source, const std::string& name, int sink) {
  const ArchivePtr disk(archive_read_disk_new(), archive_free);
  const ArchivePtr tar(archive_write_new(), archive_free);
  archive_read_disk_set_behavior(
      disk.get(), ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL | ARCHIVE_READDISK_NO_FFLAGS);
  archive_write_set_format_gnutar(tar.get());  // It takes names as bytes, in any locale.
  if (archive_write_open_fd(tar.get(), sink) != ARCHIVE_OK) return failure_of(tar, name);
  if (archive_read_disk_open(disk.get(), source.c_str()) != ARCHIVE_OK) {
    return failure_of(disk, source.native());
  }
  for (archive_entry* entry = nullptr;;) {
    const int status = archive_read_next_header(disk.get(), &entry);
    if (status == ARCHIVE_EOF) break;
    if (status != ARCHIVE_OK) return failure_of(disk, source.native());
    archive_read_disk_descend(disk.get());
    const std::string below =
        std::string(archive_entry_pathname(entry)).substr(source.native().size());
    // The folder that takes another's contents keeps its own mode.
    if (!is_copied(entry) || (name == "." && below.empty())) continue;
    archive_entry_set_pathname(entry, (name + below).c_str());
    TRY(copy_entry(disk, tar, entry));
  }
  if (archive_write_close(tar.get()) != ARCHIVE_OK) return failure_of(tar, name);
  return {};
}

Result<> unpack_to(const Path& target, const std::string& name, int source) {
  const ArchivePtr tar(archive_read_new(), archive_free);
  const ArchivePtr disk(archive_write_disk_new(), archive_free);
  archive_read_support_format_tar(tar.get());
  archive_write_disk_set_options(disk.get(), ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SAFE_WRITES |
                                                 ARCHIVE_EXTRACT_SECURE_SYMLINKS);
  if (archive_read_open_fd(tar.get(), source, kArchiveBlockBytes) != ARCHIVE_OK) {
    return failure_of(tar, name);
  }
  for (archive_entry* entry = nullptr;;) {
    const int status = archive_read_next_header(tar.get(), &entry);
    if (status == ARCHIVE_EOF) break;
    if (status < ARCHIVE_WARN) return failure_of(tar, name);
    TRY_ASSIGN(const std::string place, place_of(archive_entry_pathname(entry), name, target));
    if (!is_copied(entry) || (name == "." && place == target.native())) continue;
    TRY(check_place(place, entry, place == target.native()));
    archive_entry_set_pathname(entry, place.c_str());
    if (const char* first = archive_entry_hardlink(entry)) {
      TRY_ASSIGN(const std::string linked, place_of(first, name, target));
      archive_entry_set_hardlink(entry, linked.c_str());
      archive_entry_set_size(entry, 0);  // Else its data would be written through the link.
    }
    archive_entry_set_perm(entry, archive_entry_perm(entry) & ACCESSPERMS);
    TRY(copy_entry(tar, disk, entry));
  }
  if (archive_write_close(disk.get()) < ARCHIVE_WARN) return failure_of(disk, target.native());
  return {};
}

}  // namespace sandbar::cli

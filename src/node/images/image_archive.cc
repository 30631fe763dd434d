#include "node/images/image_archive.h"

#include <archive_entry.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace sandbar::node::images {
namespace {

constexpr size_t kReadSize = size_t{256} << 10U;
constexpr size_t kMaxDocument = size_t{4} << 20U;
constexpr size_t kMaxMembers = 10'000;
constexpr size_t kMaxMemberName = 1024;
constexpr int kMaxLinkHops = 8;

std::string member_key(const Path& name) { return name.lexically_normal().relative_path(); }

bool is_plain_tar(int fd) {
  constexpr off_t kMagicOffset = 257;
  std::array<char, 5> magic{};
  return ::pread(fd, magic.data(), magic.size(), kMagicOffset) > 0 &&
         std::string_view(magic.data(), magic.size()) == "ustar";
}

Result<Fd> write_out(const Source& source, const Path& path) {
  TRY_ASSIGN(Fd file, open_file(path, O_RDWR | O_CREAT | O_EXCL));
  for (;;) {
    TRY_ASSIGN(const std::string_view bytes, source());
    if (bytes.empty()) return file;
    TRY(write_all(file.get(), bytes));
  }
}

}  // namespace

Result<ImageArchive> ImageArchive::open(Fd file, const Path& scratch, uint64_t limit,
                                        const Meter& meter) {
  ImageArchive archive(std::move(file));
  const off_t end = ::lseek(archive.file_.get(), 0, SEEK_END);
  if (end < 0) return os_fail("seek");
  const auto size = static_cast<uint64_t>(end);
  if (size > limit) return fail(Code::kTooLarge, "larger than {} bytes", limit);
  if (!is_plain_tar(archive.file_.get())) {
    TRY_ASSIGN(archive.file_,
               write_out(decompress(archive.stream({.size = size}, meter), limit), scratch));
  }
  TRY(archive.list_members());
  return archive;
}

Result<> ImageArchive::list_members() {
  if (::lseek(file_.get(), 0, SEEK_SET) != 0) return os_fail("seek");
  ArchiveReader reader(ArchiveReader::Format::kTar);
  TRY(reader.open(file_.get()));
  for (size_t count = 0; count <= kMaxMembers; ++count) {
    TRY_ASSIGN(archive_entry* const entry, reader.next_entry());
    if (entry == nullptr) return {};
    const auto usable = [](const char* name) {
      return name != nullptr && std::string_view(name).size() <= kMaxMemberName;
    };
    if (!usable(archive_entry_pathname(entry))) continue;
    const Path name = archive_entry_pathname(entry);
    if (const char* hard = archive_entry_hardlink(entry); usable(hard)) {
      links_[member_key(name)] = member_key(hard);
    } else if (const char* soft = archive_entry_symlink(entry); usable(soft)) {
      links_[member_key(name)] = member_key(name.parent_path() / soft);
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      members_[member_key(name)] = {.offset = reader.position(),
                                    .size = static_cast<uint64_t>(archive_entry_size(entry))};
    }
  }
  return fail(Code::kTooLarge, "more than {} files, so not an OCI or a docker archive",
              kMaxMembers);
}

Result<ImageArchive::Member> ImageArchive::find(std::string_view name) const {
  std::string key = member_key(name);
  for (int hop = 0; hop <= kMaxLinkHops; ++hop) {
    if (const auto member = members_.find(key); member != members_.end()) return member->second;
    const auto link = links_.find(key);
    if (link == links_.end()) break;
    key = link->second;
  }
  return fail(Code::kInvalid, "the archive lacks {}", quote(name));
}

Source ImageArchive::stream(Member member, Meter meter) const {
  return [fd = file_.get(), member, meter = std::move(meter), done = uint64_t{0},
          buffer = std::string()]() mutable -> Result<std::string_view> {
    if (done == member.size) return std::string_view();
    buffer.resize(std::min<uint64_t>(kReadSize, member.size - done));
    const ssize_t count = TEMP_FAILURE_RETRY(
        ::pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(member.offset + done)));
    if (count < 0) return os_fail("read");
    if (count == 0) return fail(Code::kInvalid, "the archive is damaged: it ends early");
    done += count;
    if (meter) meter(static_cast<double>(done) / static_cast<double>(member.size));
    return std::string_view(buffer.data(), count);
  };
}

Result<std::string> ImageArchive::read_document(std::string_view name) const {
  TRY_ASSIGN(const Member member, find(name));
  if (member.size > kMaxDocument) {
    return fail(Code::kTooLarge, "{} is larger than {} bytes", quote(name), kMaxDocument);
  }
  const Source source = stream(member);
  std::string text;
  while (text.size() < member.size) {
    TRY_ASSIGN(const std::string_view bytes, source());
    text += bytes;
  }
  return text;
}

}  // namespace sandbar::node::images

#include "agent/metadata.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>

#include "agent/bounds.h"

namespace sandbar::agent {
namespace {

constexpr std::string_view kMetadataHeaderPrefix = "x-metadata-";
constexpr std::string_view kAttributePrefix = "user.e2b.";

// Calls one of the xattr functions twice: for the size, then for the bytes.
template <class Read>
std::string read_sized(Read read) {
  std::string bytes(std::max<ssize_t>(read(nullptr, 0), 0), '\0');
  if (!bytes.empty()) bytes.resize(std::max<ssize_t>(read(bytes.data(), bytes.size()), 0));
  return bytes;
}

template <class List>
std::vector<std::string> metadata_attributes(List list) {
  std::vector<std::string> ours;
  const std::string names = read_sized(list);
  for (const std::string_view name : split(names, '\0')) {
    if (name.starts_with(kAttributePrefix)) ours.emplace_back(name);
  }
  return ours;
}

}  // namespace

Result<StringMap> requested_metadata(const net::Headers& headers) {
  StringMap metadata;
  size_t total = 0;
  for (const auto& [header, value] : headers.fields()) {
    if (!to_lower(header).starts_with(kMetadataHeaderPrefix)) continue;
    const std::string key = to_lower(header.substr(kMetadataHeaderPrefix.size()));
    const size_t longest = XATTR_NAME_MAX - kAttributePrefix.size();
    if (key.empty() || key.size() > longest) {
      return fail(Code::kInvalid, "metadata key {} must have 1 to {} bytes", quote(key), longest);
    }
    if (!std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; })) {
      return fail(Code::kInvalid, "the value of metadata {} must be printable ASCII", quote(key));
    }
    if (metadata.emplace(key, value).second) {
      total += kAttributePrefix.size() + key.size() + value.size();
    }
  }
  if (total > kMaxMetadataBytes) {
    return fail(Code::kInvalid, "metadata takes {} bytes, over the limit of {}", total,
                kMaxMetadataBytes);
  }
  return metadata;
}

StringMap read_metadata(const std::string& path) {
  StringMap metadata;
  for (const std::string& name : metadata_attributes(std::bind_front(::listxattr, path.c_str()))) {
    metadata[name.substr(kAttributePrefix.size())] =
        read_sized(std::bind_front(::getxattr, path.c_str(), name.c_str()));
  }
  return metadata;
}

Result<> replace_metadata(int file, const StringMap& metadata) {
  for (const std::string& name : metadata_attributes(std::bind_front(::flistxattr, file))) {
    if (::fremovexattr(file, name.c_str()) != 0) return os_fail("remove {}", quote(name));
  }
  for (const auto& [key, value] : metadata) {
    const std::string name = std::string(kAttributePrefix) + key;
    if (::fsetxattr(file, name.c_str(), value.data(), value.size(), 0) != 0) {
      return os_fail("store metadata {}", quote(key));
    }
  }
  return {};
}

}  // namespace sandbar::agent

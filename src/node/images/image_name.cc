#include "node/images/image_name.h"

#include <algorithm>
#include <optional>

#include "base/encoding.h"
#include "base/text.h"

namespace sandbar::node::images {
namespace {

constexpr std::string_view kDigestPrefix = "sha256:";
constexpr size_t kMaxRepository = 255;
constexpr size_t kMaxTag = 128;

// A letter or digit, followed by more of those and by characters of `marks`.
bool is_word(std::string_view text, std::string_view marks) {
  const auto plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); };
  return !text.empty() && plain(text.front()) && std::ranges::all_of(text, [&](char c) {
    return plain(c) || marks.find(c) != std::string_view::npos;
  });
}

bool is_tag(std::string_view tag) {
  return !tag.empty() && tag.size() <= kMaxTag && is_word("a" + to_lower(tag), "._-");
}

std::optional<std::string> canonical_repository(std::string_view repository) {
  if (repository.size() > kMaxRepository) return std::nullopt;
  auto [first, path] = cut(repository, '/');
  std::string registry = to_lower(first);
  if (path.empty() || (first.find_first_of(".:") == std::string::npos && first != "localhost")) {
    registry.clear();
    path = repository;
  } else if (!is_word(registry, ".:-")) {
    return std::nullopt;
  }
  const auto parts = split(path, '/');
  if (parts.empty() || !std::ranges::all_of(parts, [](auto p) { return is_word(p, "._-"); })) {
    return std::nullopt;
  }
  if (!registry.empty() && registry != "docker.io" && registry != "index.docker.io") {
    return fmt::format("{}/{}", registry, path);
  }
  return fmt::format("docker.io/{}{}", parts.size() == 1 ? "library/" : "", path);
}

}  // namespace

bool is_digest(std::string_view text) {
  return text.starts_with(kDigestPrefix) && text.size() == kDigestPrefix.size() + 64 &&
         text.find_first_not_of("0123456789abcdef", kDigestPrefix.size()) == std::string::npos;
}

std::string as_digest(std::string_view hash) { return std::string(kDigestPrefix) + to_hex(hash); }

Result<std::string> canonical_name(std::string_view name) {
  auto [rest, digest] = cut(name, '@');
  const bool pinned = rest.size() != name.size();
  std::string_view tag = "latest";
  if (const size_t mark = rest.find_last_of(":/"); mark != std::string::npos && rest[mark] == ':') {
    tag = rest.substr(mark + 1);
    rest = rest.substr(0, mark);
  }
  const auto repository = canonical_repository(rest);
  if (!repository || !is_tag(tag) || (pinned && !is_digest(digest))) {
    return fail(Code::kInvalid,
                "{} is not an image name: write [registry/]lower-case-name[:tag][@sha256:digest]",
                quote(name));
  }
  return pinned ? fmt::format("{}@{}", *repository, digest)
                : fmt::format("{}:{}", *repository, tag);
}

}  // namespace sandbar::node::images

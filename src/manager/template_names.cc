#include "manager/template_names.h"

#include <algorithm>

#include "base/digest.h"
#include "base/encoding.h"
#include "objects/names.h"
#include "objects/state.h"

namespace sandbar::manager {
namespace {

constexpr size_t kLongestTemplateName = 128;
constexpr size_t kLongestObjectName = 63;
constexpr size_t kMostTagsAtOnce = 32;
constexpr std::string_view kAlphanumerics = "abcdefghijklmnopqrstuvwxyz0123456789";

Result<> check_word(std::string_view what, std::string_view word, std::string_view marks) {
  const bool plain =
      word.find_first_not_of(fmt::format("{}{}", kAlphanumerics, marks)) == word.npos;
  if (plain && !word.empty() && word.size() <= kLongestTemplateName) return {};
  return fail(Code::kInvalid, "the {} {} must have 1 to {} letters, digits or \"{}\"", what,
              quote(word), kLongestTemplateName, marks);
}

Result<> check_tag(std::string_view tag) {
  if (is_uuid(tag)) return fail(Code::kInvalid, "the tag {} would be taken for a build's id", tag);
  return check_word("tag", tag, "-_.");
}

// The start of a DNS label that reads like `text`.
std::string slug_of(std::string_view text, size_t length) {
  std::string slug;
  for (const char c : text.substr(0, length)) {
    if (kAlphanumerics.find(c) != std::string_view::npos) {
      slug += c;
    } else if (!slug.empty()) {
      slug += '-';
    }
  }
  while (slug.ends_with('-')) slug.pop_back();
  return slug.empty() ? "template" : slug;
}

}  // namespace

TemplateName TemplateName::of(std::string_view text) {
  const std::string lower = to_lower(trim(text));
  const auto [path, tag] = cut(lower, ':');
  const auto [first, second] = cut(path, '/');
  if (second.empty()) return {"", std::string(path), std::string(tag)};
  return {std::string(first), std::string(second), std::string(tag)};
}

Result<TemplateName> TemplateName::parse(std::string_view text) {
  TemplateName parsed = of(text);
  TRY(check_word("template name", parsed.name, "-_"));
  if (text.find(':') != std::string_view::npos) TRY(check_tag(parsed.tag));
  return parsed;
}

Result<std::vector<std::string>> parse_tags(const std::vector<std::string>& tags) {
  if (tags.size() > kMostTagsAtOnce) {
    return fail(Code::kInvalid, "tags: at most {} can be given at once", kMostTagsAtOnce);
  }
  std::vector<std::string> parsed;
  for (const std::string& tag : tags) TRY(check_tag(parsed.emplace_back(to_lower(trim(tag)))));
  std::ranges::sort(parsed);
  parsed.erase(std::unique(parsed.begin(), parsed.end()), parsed.end());
  return parsed;
}

bool is_uuid(std::string_view text) {
  constexpr std::string_view kShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  return std::ranges::equal(text, kShape, [](char given, char wanted) {
    return wanted == '-' ? given == '-'
                         : std::string_view("0123456789abcdef").find(given) != std::string::npos;
  });
}

std::string stem_of(std::string_view name) {
  if (is_dns_label(name)) return std::string(name);
  return fmt::format("{}-{}", slug_of(name, 40), to_hex(sha256(name)).substr(0, 12));
}

std::string object_name_for(std::string_view name, std::string_view tag) {
  std::string stem = stem_of(name);
  if (tag.empty() || tag == kDefaultTag) return stem;
  std::string plain = fmt::format("{}.{}", stem, tag);
  if (plain.size() <= kLongestObjectName && is_dns_subdomain(plain)) return plain;
  return fmt::format("{}.{}", slug_of(stem, 36), to_hex(sha256(plain)).substr(0, 24));
}

Time published_at(const Object& source) {
  return time_of(source.metadata()["annotations"][kPublishedAnnotation]).value_or(source.created());
}

std::string_view checkpoint_of(const Object& source) {
  return source.spec()["template"]["metadata"]["annotations"][state::kRestoreAnnotation].text();
}

}  // namespace sandbar::manager

#include "objects/names.h"

#include <algorithm>

#include "base/text.h"

namespace sandbar {
namespace {

bool is_lower_or_digit(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); }
bool is_letter_or_digit(char c) { return is_lower_or_digit(c) || (c >= 'A' && c <= 'Z'); }

bool is_word(std::string_view text, bool (*anywhere)(char), std::string_view inside_only) {
  return !text.empty() && anywhere(text.front()) && anywhere(text.back()) &&
         std::ranges::all_of(text, [&](char c) {
           return anywhere(c) || inside_only.find(c) != std::string_view::npos;
         });
}

bool is_dns_word(std::string_view text) { return is_word(text, is_lower_or_digit, "-"); }

}  // namespace

bool is_dns_label(std::string_view name) { return name.size() <= 63 && is_dns_word(name); }

bool is_dns_subdomain(std::string_view name) {
  return !name.empty() && name.size() <= 253 && std::ranges::all_of(split(name, '.'), is_dns_word);
}

bool is_label_value(std::string_view value) {
  return value.empty() || (value.size() <= 63 && is_word(value, is_letter_or_digit, "-_."));
}

bool is_qualified_name(std::string_view name) {
  if (const size_t slash = name.find('/'); slash != std::string_view::npos) {
    if (!is_dns_subdomain(name.substr(0, slash))) return false;
    name.remove_prefix(slash + 1);
  }
  return !name.empty() && is_label_value(name);
}

}  // namespace sandbar

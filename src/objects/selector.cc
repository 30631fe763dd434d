#include "objects/selector.h"

#include <algorithm>

#include "objects/names.h"

namespace sandbar {
namespace {

// Each is tried on every object.
constexpr size_t kMostSelectorTerms = 256;

// `wanted` is sorted. No label's value has < or >, so a term keeps a bound as its value: ">5".
bool fits_values(std::string_view label, const std::vector<std::string>& wanted) {
  const std::string_view first = wanted.front();
  if (!first.starts_with('<') && !first.starts_with('>')) {
    return std::ranges::binary_search(wanted, label);
  }
  const auto number = parse_number<int64_t>(label);
  const auto bound = parse_number<int64_t>(first.substr(1));
  return number && (first.starts_with('<') ? number < bound : number > bound);
}

}  // namespace

Result<Selector::Term> Selector::parse_term(std::string_view text) {
  const auto invalid = [text] {
    return fail(Code::kInvalid,
                "{} is not a selector's term, such as a=b, a!=b, a in (b,c), a or !a", quote(text));
  };
  std::string_view rest = trim(text);
  const auto skip = [&rest](std::string_view word) {
    if (!rest.starts_with(word)) return false;
    rest = trim(rest.substr(word.size()));
    return true;
  };
  Term term;
  term.negated = skip("!");
  term.label = rest.substr(0, rest.find_first_of(" \t\r\n=!(<>"));
  skip(term.label);
  if (!is_qualified_name(term.label)) return invalid();
  if (rest.empty()) return term;
  if (term.negated) return invalid();

  if (const char relation = rest.front(); skip("<") || skip(">")) {
    if (!is_label_value(rest) || !parse_number<int64_t>(rest)) return invalid();
    term.values.push_back(fmt::format("{}{}", relation, rest));
    return term;
  }
  term.negated = rest.starts_with("!=") || rest.starts_with("notin");
  if (skip("!=") || skip("==") || skip("=")) {
    term.values.emplace_back(rest);
  } else if ((skip("notin") || skip("in")) && skip("(") && rest.ends_with(')')) {
    rest.remove_suffix(1);
    for (const std::string_view value : split(rest, ',')) term.values.emplace_back(trim(value));
    if (rest.empty()) term.values.emplace_back();  // As for a label with an empty value.
  }
  if (term.values.empty() || !std::ranges::all_of(term.values, is_label_value)) return invalid();
  std::ranges::sort(term.values);
  return term;
}

Result<Selector> Selector::parse(std::string_view text) {
  Selector selector;
  if (trim(text).empty()) return selector;
  selector.text_ = text;
  size_t start = 0;
  bool in_set = false;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (at < text.size() && (text[at] != ',' || in_set)) {
      in_set = text[at] == '(' || (in_set && text[at] != ')');
      continue;
    }
    if (selector.terms_.size() == kMostSelectorTerms) {
      return fail(Code::kInvalid, "a selector has at most {} terms", kMostSelectorTerms);
    }
    TRY_ASSIGN(selector.terms_.emplace_back(), parse_term(text.substr(start, at - start)));
    start = at + 1;
  }
  return selector;
}

bool Selector::matches(JsonView labels) const {
  return std::ranges::all_of(terms_, [labels](const Term& term) {
    const JsonView value = labels[term.label];
    const bool found =
        value.present() && (term.values.empty() || fits_values(value.text(), term.values));
    return found != term.negated;
  });
}

}  // namespace sandbar

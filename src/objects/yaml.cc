#include "objects/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <cctype>
#include <cmath>
#include <sstream>

#include "objects/patch.h"

namespace sandbar {
namespace {

// Counted after aliases are expanded, since a few lines of them can stand for gigabytes.
constexpr size_t kMostYamlValues = 1'000'000;
constexpr size_t kMostYamlText = size_t{64} << 20U;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, text) > 0;
}

std::optional<int64_t> yaml_integer(std::string_view digits) {
  int base = digits.size() > 1 && digits[0] == '0' ? 8 : 10;
  for (const auto& [prefix, radix] : {std::pair("0x", 16), {"0o", 8}, {"0b", 2}}) {
    if (!digits.starts_with(prefix)) continue;
    digits.remove_prefix(2);
    base = radix;
    break;
  }
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  if (error != std::errc() || end != digits.end() || number < 0) return std::nullopt;
  return number;
}

// What a scalar means when it stands without quotes.
Json plain_scalar(std::string_view text) {
  if (is_one_of(text, {"", "~", "null", "Null", "NULL"})) return nullptr;
  if (is_one_of(text, {"y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"})) {
    return true;
  }
  if (is_one_of(text,
                {"n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"})) {
    return false;
  }
  const int sign = text.starts_with('-') ? -1 : 1;
  std::string digits(text.substr(sign < 0 || text.starts_with('+') ? 1 : 0));
  if (digits.find_first_of("0123456789.") != 0) return Json(text);
  std::erase(digits, '_');
  if (const auto integer = yaml_integer(digits)) return sign * *integer;
  const auto real = parse_number<double>(digits);
  if (!real) return Json(text);
  if (std::trunc(*real) == *real && *real < 1e15) return sign * static_cast<int64_t>(*real);
  return sign * *real;
}

// Builds JSON from the parser's events. Throws YAML::Exception, as the parser does.
class JsonBuilder final : public YAML::EventHandler {
 public:
  std::vector<Json> documents;

 private:
  // What an alias of a value adds to the document.
  struct Weight {
    size_t values = 0;
    size_t text = 0;
  };
  struct Anchored {
    Json value;
    Weight weight;
  };
  struct Open {
    Json value;
    YAML::anchor_t anchor = YAML::NullAnchor;
    Weight before;
    std::optional<std::string> key;
    bool merging = false;  // The key was <<.
    JsonArray merged;
  };

  // NOLINTBEGIN(readability-identifier-naming): yaml-cpp's.
  void OnDocumentStart(const YAML::Mark& mark) override {
    // The parser gives empty documents without end at a token that cannot begin one.
    if (mark.pos == std::exchange(document_start_, mark.pos)) refuse(mark, "unexpected character");
    anchors_.clear();
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Weight before = count(mark, {1, 0});
    add(nullptr, anchor, before);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) refuse(mark, "an alias stands inside its own anchor");
    const Weight before = count(mark, found->second.weight);
    check_depth(depth_of(found->second.value));
    add(found->second.value, YAML::NullAnchor, before);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    const Weight before = count(mark, {1, text.size()});
    if (to_valid_utf8(text) != text) refuse(mark, "the text is not UTF-8");
    Json value = is_one_of(tag, {"!", "tag:yaml.org,2002:str"}) ? Json(text) : plain_scalar(text);
    if (wants_key() && !value.is_string()) value = value.is_bool() ? to_json(value) : text;
    if (wants_key() && text == "<<" && tag == "?") {
      open_.back().merging = true;
    } else {
      add(std::move(value), anchor, before);
    }
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark, JsonArray(), anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark, JsonObject(), anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }
  // NOLINTEND(readability-identifier-naming)

  [[noreturn]] static void refuse(const YAML::Mark& mark, const std::string& why) {
    throw YAML::ParserException(mark, why);
  }

  // Gives the total as it was before.
  Weight count(const YAML::Mark& mark, Weight more) {
    mark_ = mark;
    const Weight before =
        std::exchange(total_, {total_.values + more.values, total_.text + more.text});
    if (total_.values > kMostYamlValues || total_.text > kMostYamlText) {
      refuse(mark, fmt::format("expands to more than {} values or {} MiB", kMostYamlValues,
                               kMostYamlText >> 20U));
    }
    return before;
  }

  void check_depth(size_t more) const {
    if (open_.size() + more <= kMaxJsonDepth) return;
    refuse(mark_, fmt::format("nested deeper than {} levels", kMaxJsonDepth));
  }

  [[nodiscard]] bool wants_key() const {
    return !open_.empty() && open_.back().value.is_object() && !open_.back().key &&
           !open_.back().merging;
  }

  void open(const YAML::Mark& mark, Json empty, YAML::anchor_t anchor) {
    const Weight before = count(mark, {1, 0});
    check_depth(1);
    open_.push_back({.value = std::move(empty), .anchor = anchor, .before = before});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    for (const Json& source : done.merged) {
      if (!source.is_object()) refuse(mark_, "<< takes a mapping, or a list of them");
      for (const auto& [name, value] : source.get_object())
        done.value.as_object().emplace(name, value);
    }
    add(std::move(done.value), done.anchor, done.before);
  }

  void add(Json value, YAML::anchor_t anchor, Weight before) {
    if (anchor != YAML::NullAnchor) {
      const Weight weight{total_.values - before.values, total_.text - before.text};
      count(mark_, weight);  // For the copy that is kept.
      anchors_.insert_or_assign(anchor, Anchored{value, weight});
    }
    if (open_.empty()) {
      if (!value.is_null()) documents.push_back(std::move(value));
      return;
    }
    Open& parent = open_.back();
    if (parent.value.is_array()) {
      parent.value.get_array().push_back(std::move(value));
    } else if (std::exchange(parent.merging, false)) {
      const JsonArray sources = value.is_array() ? value.get_array() : JsonArray(1, value);
      parent.merged.insert(parent.merged.end(), sources.begin(), sources.end());
    } else if (parent.key) {
      parent.value.get_object()[*std::exchange(parent.key, {})] = std::move(value);
    } else if (!value.is_string()) {
      refuse(mark_, "a key must be plain text");
    } else if (parent.value.get_object().contains(value.get_string())) {
      refuse(mark_, fmt::format("the key {} is repeated", quote(value.get_string())));
    } else {
      parent.key = value.get_string();
    }
  }

  std::vector<Open> open_;
  std::map<YAML::anchor_t, Anchored> anchors_;
  Weight total_;
  YAML::Mark mark_;
  int document_start_ = -1;
};

// Only a word goes without quotes: other readers take more for dates and numbers than we do.
void emit_text(YAML::Emitter& out, std::string_view text) {
  const bool printable = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
  const bool word = printable && !text.empty() && (std::isalpha(text[0]) != 0 || text[0] == '/');
  if (!word || !plain_scalar(text).is_string()) out << YAML::DoubleQuoted;
  out << std::string(text);
}

void emit_value(YAML::Emitter& out, const Json& value) {
  if (value.is_object()) {
    if (value.get_object().empty()) out << YAML::Flow;
    out << YAML::BeginMap;
    for (const auto& [name, field] : value.get_object()) {
      emit_text(out, name);
      emit_value(out, field);
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    if (value.get_array().empty()) out << YAML::Flow;
    out << YAML::BeginSeq;
    for (const Json& item : value.get_array()) emit_value(out, item);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    emit_text(out, value.get_string());
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << to_json(value);
  }
}

}  // namespace

Result<std::vector<Json>> parse_yaml(std::string_view text) {
  std::string source(text);
  for (size_t at = source.find('\r'); at != std::string::npos; at = source.find('\r', at + 1)) {
    if (source[at + 1] != '\n') source[at] = '\n';  // A line's end that the parser does not know.
  }
  // The parser would take the end of the text for a closing quote.
  source += source.ends_with('\n') ? "---\n" : "\n---\n";
  std::istringstream input(source);
  JsonBuilder builder;
  try {
    for (YAML::Parser parser(input); parser.HandleNextDocument(builder);) {
    }
  } catch (const YAML::Exception& error) {
    return fail(
        Code::kInvalid, "malformed YAML at line {}: {}", error.mark.line + 1,
        error.msg == YAML::ErrorMsg::DOC_IN_SCALAR ? "a quote above is not closed" : error.msg);
  }
  return std::move(builder.documents);
}

std::string to_yaml(const Json& value) {
  YAML::Emitter out;
  emit_value(out, value);
  return std::string(out.c_str()) + "\n";
}

}  // namespace sandbar

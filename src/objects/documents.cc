#include "objects/documents.h"

#include <yaml.h>

#include <algorithm>
#include <boost/json/stream_parser.hpp>
#include <cctype>
#include <memory>
#include <utility>

#include "objects/document_builder.h"
#include "objects/unicode.h"
#include "objects/yaml_scalars.h"

namespace sandbar {
namespace {

// kubectl takes \' as an escape and libyaml does not. So each becomes the escape of a character for
// private use, then the quote, and is mended in whichever form reaches a scalar.
constexpr std::string_view kQuoteEscape = R"(\U0010FFFD)";
constexpr std::string_view kQuoteEscapeRead = "\U0010FFFD";

std::string with_each_replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return replaced.append(text);
}

std::string_view yaml_text(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

size_t line_ends_in(std::string_view text) { return std::ranges::count(text, '\n'); }

// The length of the JSON object with which `text` begins. 0 if there is none.
size_t json_object_length(std::string_view text) {
  if (!trim(text).starts_with('{')) return 0;
  boost::json::stream_parser parser({}, {.max_depth = kMaxJsonDepth});
  boost::system::error_code failed;
  const size_t length = parser.write_some(text.data(), text.size(), failed);
  return !failed && parser.done() ? length : 0;
}

class DocumentReader {
 public:
  // `damaged`: U+FFFD stands for bytes that were not UTF-8, which only a comment can spare.
  explicit DocumentReader(bool damaged) : damaged_(damaged) {}

  // What stands between two lines of dashes.
  Result<> read_part(std::string_view text, size_t line) {
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    // JSON is not quite YAML: it may escape a character in two halves, and objects just follow on.
    for (size_t length = 0; (length = json_object_length(text)) > 0; text.remove_prefix(length)) {
      builder.move_to(line);
      TRY(read_json(text.substr(0, length)));
      line = builder.line();
    }
    return read_yaml(text, line);
  }

  DocumentBuilder builder;

 private:
  // Of text that is known to be JSON. The library's own parser tells no lines.
  Result<> read_json(std::string_view text) {
    for (size_t length = 1; !text.empty(); text.remove_prefix(std::exchange(length, 1))) {
      const char first = text.front();
      if (first == '\n') {
        builder.move_to(builder.line() + 1);
      } else if (first == '{' || first == '[') {
        TRY(builder.open(first == '{' ? Json(JsonObject()) : Json(JsonArray())));
      } else if (first == '}' || first == ']') {
        TRY(builder.close());
      } else if (first == '"') {
        while (text[length] != '"') length += text[length] == '\\' ? 2 : 1;
        const std::string_view token = text.substr(0, ++length);
        TRY(add_scalar(parse_json(token), token));
      } else if (first == '-' || std::isalnum(static_cast<unsigned char>(first)) != 0) {
        length = text.find_first_of(",]} \t\r\n");
        TRY(add_scalar(plain_scalar(text.substr(0, length)), text.substr(0, length)));
      }
    }
    return {};
  }

  Result<> read_yaml(std::string_view given, size_t line) {
    const std::string text = with_each_replaced(given, "\\'", std::string(kQuoteEscape) + "'");
    has_quote_escapes_ = text.size() > given.size();
    yaml_parser_t parser;
    if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
    const std::unique_ptr<yaml_parser_t, void (*)(yaml_parser_t*)> parsing(&parser,
                                                                           yaml_parser_delete);
    yaml_parser_set_input_string(&parser, reinterpret_cast<const yaml_char_t*>(text.data()),
                                 text.size());
    for (yaml_event_t event; yaml_parser_parse(&parser, &event) != 0;) {
      const std::unique_ptr<yaml_event_t, void (*)(yaml_event_t*)> held(&event, yaml_event_delete);
      if (event.type == YAML_STREAM_END_EVENT) return {};
      builder.move_to(line + event.start_mark.line);
      TRY(take(event));
    }
    builder.move_to(line + (parser.error == YAML_READER_ERROR
                                ? line_ends_in(text.substr(0, parser.problem_offset))
                                : parser.problem_mark.line));
    const bool begun_above =
        parser.context != nullptr && parser.context_mark.line != parser.problem_mark.line;
    return fail(Code::kInvalid, "malformed YAML: {}{}",
                parser.problem == nullptr ? "out of memory" : parser.problem,
                begun_above ? fmt::format(" {} from line {}", parser.context,
                                          line + parser.context_mark.line)
                            : "");
  }

  Result<> take(const yaml_event_t& event) {
    switch (event.type) {
      case YAML_MAPPING_START_EVENT:
        return builder.open(JsonObject(), yaml_text(event.data.mapping_start.anchor));
      case YAML_SEQUENCE_START_EVENT:
        return builder.open(JsonArray(), yaml_text(event.data.sequence_start.anchor));
      case YAML_MAPPING_END_EVENT:
      case YAML_SEQUENCE_END_EVENT:
        return builder.close();
      case YAML_ALIAS_EVENT:
        return builder.alias(yaml_text(event.data.alias.anchor));
      case YAML_SCALAR_EVENT:
        return take_scalar(event);
      default:
        return {};
    }
  }

  Result<> take_scalar(const yaml_event_t& event) {
    const auto& scalar = event.data.scalar;
    std::string text(reinterpret_cast<const char*>(scalar.value), scalar.length);
    if (has_quote_escapes_) {
      text = with_each_replaced(with_each_replaced(text, kQuoteEscape, "\\"), kQuoteEscapeRead, "");
    }
    const std::string_view tag = yaml_text(scalar.tag);
    const bool plain = scalar.plain_implicit != 0;
    if (text == "<<" && (plain || tag == fmt::format("{}merge", kYamlTagPrefix)) &&
        builder.begin_merge()) {
      return {};
    }
    return add_scalar(plain && tag.empty() ? plain_scalar(text) : tagged_scalar(text, tag), text,
                      yaml_text(scalar.anchor));
  }

  Result<> add_scalar(Result<Json> value, std::string_view written, std::string_view anchor = {}) {
    TRY(value);
    if (damaged_ && written.find("\uFFFD") != std::string_view::npos) {
      return fail(Code::kInvalid, "the text is not UTF-8: save the file as that");
    }
    return builder.scalar(std::move(*value), written, anchor);
  }

  bool damaged_;
  bool has_quote_escapes_ = false;
};

bool separates_documents(std::string_view line) {
  if (!line.starts_with("---")) return false;
  line = trim(line.substr(3));
  return line.empty() || line.starts_with('#');
}

struct PathMatch {
  const Lines* end;
  size_t steps = 0;
};

// As far as `path` leads. A key may hold dots, so the longest that fits is taken.
PathMatch follow_path(const Lines& from, std::string_view path) {
  const Lines* next = nullptr;
  for (const Lines& part : from.inside) {
    if (part.step.empty() || !path.starts_with(part.step)) continue;
    const std::string_view rest = path.substr(part.step.size());
    const bool whole = rest.empty() || rest.find_first_of(".[:\", ") == 0;
    if (whole && (next == nullptr || part.step.size() >= next->step.size())) next = &part;
  }
  if (next == nullptr) return {&from};
  path.remove_prefix(next->step.size());
  PathMatch match = follow_path(*next, path.substr(path.starts_with('.') ? 1 : 0));
  ++match.steps;
  return match;
}

}  // namespace

const Lines& Lines::at(std::string_view next) const {
  const auto found = std::find_if(inside.rbegin(), inside.rend(),
                                  [next](const Lines& part) { return part.step == next; });
  return found == inside.rend() ? *this : *found;
}

size_t Lines::line_named_in(std::string_view message) const {
  PathMatch best{this};
  for (size_t at = 0; at < message.size(); ++at) {
    if (at > 0 && message[at - 1] != ' ' && message[at - 1] != '"') continue;
    const PathMatch match = follow_path(*this, message.substr(at));
    if (match.steps > best.steps) best = match;
  }
  // As in `metadata.labels: the key "a b" must be`.
  for (const Lines& part : best.end->inside) {
    if (message.find(quote(part.step)) != std::string_view::npos) return part.line;
  }
  return best.end->line;
}

// Parts are cut at their dashes before any is parsed, as kubectl does.
Result<Documents> read_documents(std::string_view bytes) {
  TRY_ASSIGN(const std::string given, as_utf8(bytes));
  std::string text = to_valid_utf8(given);
  DocumentReader reader(text != given);
  if (!text.ends_with('\n')) text += '\n';
  std::string_view rest = text;
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  for (size_t line = 1; !rest.empty();) {
    size_t end = 0;
    while (end < rest.size() && !separates_documents(cut(rest.substr(end), '\n').first)) {
      end = rest.find('\n', end) + 1;
    }
    if (const Result<> read = reader.read_part(rest.substr(0, end), line); !read) {
      return read.error().within(fmt::format("line {}", reader.builder.line()));
    }
    line += line_ends_in(rest.substr(0, end)) + 1;
    rest = cut(rest.substr(end), '\n').second;
  }
  return std::move(reader.builder).finish();
}

}  // namespace sandbar

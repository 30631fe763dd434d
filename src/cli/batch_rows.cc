#include "cli/batch_rows.h"

#include <algorithm>
#include <array>
#include <boost/json/stream_parser.hpp>
#include <cctype>
#include <set>

#include "objects/unicode.h"

namespace sandbar::cli {
namespace {

// With "\n" for every line end. JSON has none inside a string, so no value changes.
Result<std::string> as_plain_text(std::string_view bytes) {
  if (bytes.starts_with("\x1f\x8b"))
    return fail(Code::kInvalid, "it is gzipped: use zcat and -f -");
  TRY_ASSIGN(std::string text, as_utf8(bytes));
  for (size_t at = 0; (at = text.find('\r', at)) != std::string::npos; ++at) {
    text[at] = text[at + 1] == '\n' ? ' ' : '\n';
  }
  return text;
}

// Takes the rows of a text one by one.
class RowScanner {
 public:
  explicit RowScanner(std::string_view text) : rest_(text) {
    skip_filler();
    // A row is an object, so a bracket here opens a list of them.
    in_array_ = rest_.starts_with('[');
    if (in_array_) advance(1);
  }

  // Of the row that was read last.
  [[nodiscard]] size_t line() const { return row_line_; }

  // Nothing at the end.
  Result<std::optional<Json>> next() {
    skip_filler();
    if (in_array_ && rest_.starts_with(']')) {
      in_array_ = false;
      advance(1);
      skip_filler();
    }
    row_line_ = line_;
    if (rest_.empty() && in_array_) return fail(Code::kInvalid, "the list of rows is not closed");
    if (rest_.empty()) return std::optional<Json>();
    const std::string_view first_line = trim(cut(rest_, '\n').first);
    if (!rest_.starts_with('{')) {
      return fail(Code::kInvalid, R"(a row is an object, such as {{"command": "ls"}}, not {})",
                  quote(first_line, 60));
    }
    boost::json::stream_parser parser(
        {}, {.max_depth = kMaxJsonDepth, .allow_comments = true, .allow_trailing_commas = true});
    boost::system::error_code failed;
    const size_t used = parser.write_some(rest_.data(), rest_.size(), failed);
    if (!failed && !parser.done()) parser.finish(failed);
    if (failed) {
      if (to_valid_utf8(first_line) != first_line) {
        return fail(Code::kInvalid, "it is not UTF-8: save the file as that");
      }
      return fail(Code::kInvalid, "it stops being JSON at {}",
                  used < rest_.size() ? quote(cut(rest_.substr(used), '\n').first, 40) : "the end");
    }
    advance(used);
    return std::optional(parser.release());
  }

 private:
  void advance(size_t count) {
    line_ += std::ranges::count(rest_.substr(0, count), '\n');
    rest_.remove_prefix(std::min(count, rest_.size()));
  }

  // Files that were joined have a byte order mark for each.
  void skip_filler() {
    for (;;) {
      advance(rest_.find_first_not_of(" \t\n,\x1e\x1a"));
      if (rest_.starts_with(kByteOrderMark)) {
        advance(kByteOrderMark.size());
      } else if (rest_.starts_with('#') || rest_.starts_with("//")) {
        advance(rest_.find('\n'));
      } else {
        return;
      }
    }
  }

  std::string_view rest_;
  size_t line_ = 1;
  size_t row_line_ = 1;
  bool in_array_ = false;
};

// 1.10 could be read back as 1.1, so only what has one spelling may go without quotes.
Result<std::string> word_of(JsonView value, std::string_view what) {
  const Json& json = value.json();
  if (json.is_string() && value.text().find('\0') == std::string_view::npos) return value.string();
  if (json.is_int64() || json.is_uint64() || json.is_bool()) return to_json(json);
  return fail(Code::kInvalid, "{} must be text in quotes, with no NUL", what);
}

Result<JsonArray> command_of(JsonView command) {
  if (command.json().is_string()) {
    TRY_ASSIGN(const std::string script, word_of(command, "command"));
    return JsonArray{"sh", "-c", script};
  }
  if (!command.json().is_array()) return fail(Code::kInvalid, "command must be text, or a list");
  JsonArray words;
  for (const JsonView item : command.items()) {
    TRY_ASSIGN(const std::string word, word_of(item, "each item of command"));
    words.emplace_back(word);
  }
  return words;
}

Result<> add_variable(Json& task, std::string_view name, JsonView value) {
  if (name.empty() || name.find_first_of(std::string_view("=\0", 2)) != std::string_view::npos) {
    return fail(Code::kInvalid, "{} cannot be the name of a variable", quote(name));
  }
  if (!value.present()) return {};  // As a table's export writes a variable that only others have.
  TRY_ASSIGN(const std::string text, word_of(value, "variable " + quote(name)));
  place(task, {"env", name}) = text;
  return {};
}

// As a map, as Kubernetes' list, or as Docker's.
Result<> add_variables(Json& task, JsonView env) {
  if (!env.json().is_structured()) {
    return fail(Code::kInvalid, R"(env must be an object, such as {{"SEED": "1"}})");
  }
  for (const auto& [name, value] : env.fields()) TRY(add_variable(task, name, value));
  for (const JsonView item : env.items()) {
    const auto [name, value] = cut(item.text(), '=');
    if (name.size() < item.text().size()) {
      TRY(add_variable(task, name, Json(value)));
    } else if (item.fields().size() == 2 && item["value"].present()) {
      TRY(add_variable(task, item["name"].text(), item["value"]));
    } else {
      return fail(Code::kInvalid, "an item of env is NAME=value, or has a name and a value");
    }
  }
  return {};
}

Result<> set_row_field(BatchRow& row, std::string_view name, JsonView value) {
  if (name == "command") {
    TRY_ASSIGN(JsonArray words, command_of(value));
    place(row.task, {name}) = std::move(words);
  } else if (name == "env") {
    TRY(add_variables(row.task, value));
  } else if (name == "timeoutSeconds") {
    const double seconds = value.json().is_number()
                               ? value.json().to_number<double>()
                               : parse_number<double>(trim(value.text())).value_or(-1);
    const bool in_range = seconds >= 0 && seconds <= INT32_MAX;  // Which NaN is not.
    if (!in_range || seconds != static_cast<int32_t>(seconds)) {
      return fail(Code::kInvalid, "timeoutSeconds must be a whole number, and is {}",
                  to_json(value.json()));
    }
    place(row.task, {name}) = static_cast<int32_t>(seconds);
  } else if (name == "image" || name == "workingDir") {
    if (!value.json().is_string()) return fail(Code::kInvalid, "{} must be text", name);
    place(row.task, {name}) = name == "image" ? trim(value.text()) : value.text();
  } else {
    place(row.labels, {name}) = value.json();
  }
  return {};
}

// Case, spaces, dashes and underscores make no difference.
Result<std::string_view> row_field_called(std::string_view given) {
  constexpr std::array<std::string_view, 7> kFields{
      "command", "env", "image", "workingDir", "timeoutSeconds", "id", "metadata"};
  std::string plain(given);
  std::erase_if(plain, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  for (const std::string_view field : kFields) {
    if (equal_ignoring_case(plain, field)) return field;
  }
  return fail(Code::kInvalid,
              "unknown field {}: a row has command, env, image, workingDir, timeoutSeconds and id, "
              "and anything else goes under metadata",
              quote(given));
}

Result<BatchRow> row_of(JsonView given, const Json& defaults) {
  BatchRow row{.task = defaults};
  std::set<std::string_view> seen;
  for (const auto& [written, value] : given.fields()) {
    TRY_ASSIGN(const std::string_view name, row_field_called(written));
    if (!seen.insert(name).second) return fail(Code::kInvalid, "{} is given twice", name);
    const bool blank = value.is_null() || (value.is_string() && trim(value.get_string()).empty());
    if (!blank) TRY(set_row_field(row, name, value));
  }
  if (JsonView(row.task)["command"].items().empty()) {
    return fail(Code::kInvalid, "it has no command, and none follows -- on the command line");
  }
  if (to_json(row.task).size() > BatchRow::kMostBytes) {
    return fail(Code::kTooLarge, "its command and env pass {} KiB", BatchRow::kMostBytes >> 10U);
  }
  return row;
}

}  // namespace

Result<std::vector<BatchRow>> read_batch_rows(std::string_view bytes, const Json& defaults) {
  TRY_ASSIGN(const std::string text, as_plain_text(bytes));
  RowScanner scanner(text);
  std::vector<BatchRow> rows;
  for (;;) {
    const auto given = scanner.next();
    if (given && !*given) break;
    auto row = given ? row_of(given->value_or(Json()), defaults) : Result<BatchRow>(given.error());
    if (!row) return row.error().within(fmt::format("line {}", scanner.line()));
    if (rows.size() == BatchRow::kMostRows) {
      return fail(Code::kTooLarge, "it has more than {} rows", BatchRow::kMostRows);
    }
    rows.push_back(std::move(*row));
  }
  if (rows.empty()) return fail(Code::kInvalid, "it has no rows");
  return rows;
}

}  // namespace sandbar::cli

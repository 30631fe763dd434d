#include "cli/printer.h"

#include "base/printable.h"
#include "objects/yaml.h"

namespace sandbar::cli {
namespace {

// Takes fields, and the one filter that columns use: .conditions[?(@.type=='NAME')].
JsonView value_at(JsonView object, std::string_view path) {
  constexpr std::string_view kByType = ".conditions[?(@.type=='";
  if (const size_t filter = path.find(kByType); filter != std::string_view::npos) {
    const auto [type, rest] = cut(path.substr(filter + kByType.size()), '\'');
    const JsonView condition = find_condition(value_at(object, path.substr(0, filter)), type);
    return value_at(condition, cut(rest, ']').second);
  }
  std::string field;
  for (const std::string_view piece : split(path.substr(1), '.')) {
    field += piece;
    if (field.ends_with('\\')) {
      field.back() = '.';
    } else {
      object = object[std::exchange(field, {})];
    }
  }
  return object;
}

std::string cell_of(JsonView object, const Column& column, Time now) {
  if (column.name == "Status" && object["metadata"]["deletionTimestamp"].present())
    return "Terminating";
  const JsonView value = value_at(object, column.path);
  if (!value.present()) return "<none>";
  if (const auto time = column.is_date ? time_of(value) : std::nullopt)
    return short_age(now - *time);
  return printable(value.json().is_string() ? value.string() : to_json(value.json()));
}

}  // namespace

std::string short_age(Duration age) {
  const int64_t seconds = std::max<int64_t>(age / 1s, 0);
  if (age < 2min) return fmt::format("{}s", seconds);
  if (age < 2h) return fmt::format("{}m", seconds / 60);
  if (age < 48h) return fmt::format("{}h", seconds / 3600);
  return fmt::format("{}d", seconds / 86400);
}

std::string table_of(const JsonArray& rows, std::vector<Column> columns, Time now) {
  const Kind no_kind;
  Printer printer(no_kind, "", false);
  printer.columns_ = std::move(columns);
  printer.widths_.resize(printer.columns_.size());
  return printer.table(std::span(rows.data(), rows.size()), now);
}

std::string full_name(const Kind& kind, std::string_view name) {
  return fmt::format("{}{}{}/{}", to_lower(kind.name), kind.group.empty() ? "" : ".", kind.group,
                     name);
}

Printer::Printer(const Kind& kind, std::string format, bool with_namespace)
    : kind_(kind), format_(std::move(format)) {
  if (with_namespace) columns_.push_back({"Namespace", ".metadata.namespace"});
  columns_.push_back({"Name", ".metadata.name"});
  for (const Column& column : kind.columns) {
    if (!column.wide_only || format_ == "wide") columns_.push_back(column);
  }
  widths_.resize(columns_.size());
}

std::string Printer::list(std::span<const Json> objects, Time now) {
  if (format_ == "json" || format_ == "yaml") {
    Json all = JsonObject{{"apiVersion", "v1"}, {"kind", "List"}};
    place(all, {"items"}) = JsonArray(objects.begin(), objects.end());
    return one(all, now);
  }
  if (format_ != "name") return table(objects, now);
  std::string names;
  for (const JsonView object : objects) {
    names += full_name(kind_, object["metadata"]["name"].text()) + "\n";
  }
  return names;
}

std::string Printer::one(const Json& object, Time now) {
  if (format_ == "json") return to_pretty_json(object) + "\n";
  if (format_ == "yaml") return (std::exchange(begun_, true) ? "---\n" : "") + to_yaml(object);
  return list(std::span(&object, 1), now);
}

std::string Printer::table(std::span<const Json> objects, Time now) {
  std::vector<std::vector<std::string>> rows;
  if (!objects.empty() && !std::exchange(begun_, true)) {
    auto& heading = rows.emplace_back();
    for (const Column& column : columns_) {
      for (char& c : heading.emplace_back(column.name)) c = static_cast<char>(std::toupper(c));
    }
  }
  for (const Json& object : objects) {
    auto& row = rows.emplace_back();
    for (const Column& column : columns_) row.push_back(cell_of(object, column, now));
  }
  for (const auto& row : rows) {
    for (size_t at = 0; at < row.size(); ++at) widths_[at] = std::max(widths_[at], row[at].size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t at = 0; at < row.size(); ++at)
      line += fmt::format("{:{}}", row[at], widths_[at] + 3);
    text.append(trim(line)).append("\n");
  }
  return text;
}

}  // namespace sandbar::cli

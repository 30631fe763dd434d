#include "objects/document_builder.h"

#include <utility>

#include "objects/patch.h"
#include "objects/yaml_scalars.h"

namespace sandbar {
namespace {

// Counted after aliases are expanded, since a few lines of them can stand for gigabytes.
constexpr size_t kMostYamlValues = 1'000'000;
constexpr size_t kMostYamlText = size_t{64} << 20U;
constexpr size_t kMostYamlWarnings = 100;

}  // namespace

Result<> DocumentBuilder::open(Json empty, std::string_view anchor) {
  const Weight before = total_;
  TRY(count({1, 0}));
  TRY(check_depth(1));
  if (!anchor.empty()) anchors_[std::string(anchor)] = {};
  open_.push_back({.node = {{std::move(empty), {.line = line_}}},
                   .anchor = std::string(anchor),
                   .before = before});
  return {};
}

Result<> DocumentBuilder::close() {
  Open done = std::move(open_.back());
  open_.pop_back();
  // The name may have been given again inside, and the later one counts.
  if (!done.anchor.empty() && anchors_[done.anchor].node) done.anchor.clear();
  return add(std::move(done.node), done.anchor, done.before);
}

Result<> DocumentBuilder::scalar(Json value, std::string_view written, std::string_view anchor) {
  const Weight before = total_;
  TRY(count({1, written.size()}));
  std::string kept(value.is_string() ? "" : written);
  return add({{std::move(value), {.line = line_}}, std::move(kept)}, anchor, before);
}

Result<> DocumentBuilder::alias(std::string_view anchor) {
  const auto found = anchors_.find(anchor);
  if (found == anchors_.end()) {
    return fail(Code::kInvalid, "no anchor {} comes before this alias", quote(anchor));
  }
  const auto& [node, weight] = found->second;
  if (!node) return fail(Code::kInvalid, "an alias stands inside its own anchor");
  const Weight before = total_;
  TRY(count(weight));
  TRY(check_depth(depth_of(node->value)));
  return add(*node, {}, before);
}

bool DocumentBuilder::begin_merge() {
  if (!wants_key()) return false;
  open_.back().merging = true;
  return true;
}

Result<> DocumentBuilder::count(Weight more) {
  total_ = {total_.values + more.values, total_.text + more.text};
  if (total_.values <= kMostYamlValues && total_.text <= kMostYamlText) return {};
  return fail(Code::kInvalid, "expands to more than {} values or {} MiB", kMostYamlValues,
              kMostYamlText >> 20U);
}

Result<> DocumentBuilder::check_depth(size_t more) const {
  if (open_.size() + more <= kMaxJsonDepth) return {};
  return fail(Code::kInvalid, "nested deeper than {} levels", kMaxJsonDepth);
}

bool DocumentBuilder::wants_key() const {
  return !open_.empty() && open_.back().node.value.is_object() && !open_.back().key &&
         !open_.back().merging;
}

void DocumentBuilder::warn(size_t line, std::string_view text) {
  if (documents_.warnings.size() == kMostYamlWarnings) return;
  documents_.warnings.push_back(fmt::format("line {}: {}", line, text));
}

Result<> DocumentBuilder::add(Node node, std::string_view anchor, Weight before) {
  if (!anchor.empty()) {
    const Weight weight{total_.values - before.values, total_.text - before.text};
    TRY(count(weight));  // For the copy that is kept.
    anchors_[std::string(anchor)] = {node, weight};
  }
  if (open_.empty()) {
    anchors_.clear();
    if (!node.value.is_null()) documents_.all.push_back(std::move(static_cast<Document&>(node)));
    return {};
  }
  Open& parent = open_.back();
  if (wants_key()) {
    TRY_ASSIGN(std::string key, key_of_scalar(node.value, node.written));
    if (!node.value.is_string() && key != node.written) {
      warn(line_, fmt::format("the key {} means {}; put it in quotes to keep it", node.written,
                              quote(key)));
    }
    if (!parent.own.insert(key).second) {
      warn(line_, fmt::format("the key {} is repeated, and its last value counts", quote(key)));
    }
    parent.key = {.line = line_, .step = std::move(key)};
    return {};
  }
  if (parent.merging) {
    parent.merging = false;
    if (!node.value.is_array()) return merge(parent, node.value, node.lines);
    // Backwards, since the first of a list wins.
    for (size_t at = node.lines.inside.size(); at-- > 0;) {
      TRY(merge(parent, node.value.get_array()[at], node.lines.inside[at]));
    }
    return {};
  }
  if (parent.key) {
    node.lines.line = parent.key->line;
    node.lines.step = std::move(parent.key->step);
    parent.key.reset();
    parent.node.value.get_object()[node.lines.step] = std::move(node.value);
  } else {
    node.lines.step = fmt::format("[{}]", parent.node.lines.inside.size());
    parent.node.value.get_array().push_back(std::move(node.value));
  }
  parent.node.lines.inside.push_back(std::move(node.lines));
  return {};
}

// YAML lets a mapping's own keys win. To kubectl, only those that follow the << do.
Result<> DocumentBuilder::merge(Open& into, const Json& source, const Lines& lines) {
  if (!source.is_object()) return fail(Code::kInvalid, "<< takes a mapping, or a list of them");
  for (const auto& [name, value] : source.get_object()) {
    Json& field = into.node.value.get_object()[name];
    if (into.own.contains(std::string_view(name)) && field != value) {
      warn(line_, fmt::format("<< replaces the key {} above it; put << first", quote(name)));
    }
    field = value;
  }
  std::vector<Lines>& inside = into.node.lines.inside;
  inside.insert(inside.end(), lines.inside.begin(), lines.inside.end());
  return {};
}

}  // namespace sandbar

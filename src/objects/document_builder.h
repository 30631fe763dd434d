#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "objects/documents.h"

namespace sandbar {

// Makes documents of a parser's events, with aliases expanded and merge keys applied. An empty
// `anchor` is none.
class DocumentBuilder {
 public:
  // Of the events that follow.
  void move_to(size_t line) { line_ = line; }
  [[nodiscard]] size_t line() const { return line_; }

  Result<> open(Json empty, std::string_view anchor = {});
  Result<> close();
  Result<> scalar(Json value, std::string_view written, std::string_view anchor = {});
  Result<> alias(std::string_view anchor);
  // Takes `<<` as the merge key, if a key is due.
  bool begin_merge();

  Documents finish() && { return std::move(documents_); }

 private:
  // What an alias of a value adds to the document.
  struct Weight {
    size_t values = 0;
    size_t text = 0;
  };
  struct Node : Document {
    std::string written;  // Of a scalar that is not text.
  };
  struct Anchored {
    std::optional<Node> node;  // Nothing while it is open.
    Weight weight;
  };
  struct Open {
    Node node;
    std::string anchor;
    Weight before;
    std::optional<Lines> key;                // That awaits its value.
    bool merging = false;                    // The key was <<.
    std::set<std::string, std::less<>> own;  // The keys that no << brought.
  };

  Result<> count(Weight more);
  [[nodiscard]] Result<> check_depth(size_t more) const;
  [[nodiscard]] bool wants_key() const;
  void warn(size_t line, std::string_view text);
  Result<> add(Node node, std::string_view anchor, Weight before);
  Result<> merge(Open& into, const Json& source, const Lines& lines);

  Documents documents_;
  std::vector<Open> open_;
  std::map<std::string, Anchored, std::less<>> anchors_;
  Weight total_;
  size_t line_ = 1;
};

}  // namespace sandbar

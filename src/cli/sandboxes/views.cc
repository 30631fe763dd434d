#include "cli/sandboxes/views.h"

#include "base/printable.h"
#include "cli/printer.h"

namespace sandbar::cli {

std::string time_left(JsonView sandbox, Time now) {
  const std::optional<Time> end = time_of(sandbox["endAt"]);
  const bool endless = !end || sandbox["endAt"].text().starts_with("9999");
  return endless || sandbox["state"].text() == "paused" ? "-" : short_age(*end - now);
}

std::string pairs_text(JsonView map, size_t limit) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : map.string_map()) pairs.push_back(name + "=" + value);
  const std::string text = join(pairs, ",");
  return printable(text.size() > limit ? text.substr(0, limit) + "..." : text);
}

}  // namespace sandbar::cli

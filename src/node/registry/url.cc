#include "node/registry/url.h"

#include <algorithm>

#include "base/text.h"

namespace sandbar::node::registry {

Result<Url> Url::parse(std::string_view text) {
  text = cut(text, '#').first;
  const auto [scheme, rest] = cut(text, ':');
  Url url{.secure = equal_ignoring_case(scheme, "https")};
  const auto is_visible = [](char c) { return c > ' ' && c < '\x7F'; };
  if ((url.secure || equal_ignoring_case(scheme, "http")) && rest.starts_with("//") &&
      std::ranges::all_of(text, is_visible)) {
    const size_t end = std::min(rest.find_first_of("/?", 2), rest.size());
    url.authority = to_lower(rest.substr(2, end - 2));
    url.target = rest.substr(end);
    if (url.target.starts_with('?')) url.target.insert(0, "/");
    if (url.authority.find_first_of("@\\%") == std::string::npos && url.address()) return url;
  }
  // Its query may hold a signature, and its authority a password.
  const std::string_view shown = cut(text, '?').first;
  return fail(Code::kInvalid, "{} is not of the form http[s]://host[:port][/path]",
              quote(shown.substr(shown.find('@') + 1)));
}

Result<Url> Url::follow(std::string_view location) const {
  const size_t mark = location.find_first_of(":/?#");
  if (mark != std::string_view::npos && location[mark] == ':') return parse(location);
  const std::string_view scheme = secure ? "https:" : "http:";
  if (location.starts_with("//")) return parse(fmt::format("{}{}", scheme, location));
  std::string_view path = target.empty() ? "/" : cut(target, '?').first;
  if (!location.starts_with('?')) path = path.substr(0, path.rfind('/') + 1);
  if (location.starts_with('/')) path = {};
  return parse(fmt::format("{}//{}{}{}", scheme, authority, path, location));
}

Result<net::Address> Url::address() const {
  const bool has_port = authority.find(':') != std::string::npos && !authority.ends_with(']');
  return net::Address::parse(has_port ? authority : authority + (secure ? ":443" : ":80"));
}

}  // namespace sandbar::node::registry

#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "net/stream.h"

namespace sandbar::node::registry {

struct Url {
  bool secure = true;
  std::string authority;  // "host" or "host:port", in lower case.
  std::string target;     // The path and the query, still encoded. May be empty.

  // Only http and https, and no login.
  static Result<Url> parse(std::string_view text);
  // Where a Location header leads from here.
  [[nodiscard]] Result<Url> follow(std::string_view location) const;
  [[nodiscard]] Result<net::Address> address() const;
  [[nodiscard]] std::string origin() const { return (secure ? "https://" : "http://") + authority; }
  [[nodiscard]] bool same_origin(const Url& other) const {
    return secure == other.secure && authority == other.authority;
  }
};

}  // namespace sandbar::node::registry

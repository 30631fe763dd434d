#include "manager/dashboard/pages.h"

#include <array>

#include "manager/embedded_files.h"

namespace sandbar::manager {
namespace {

using TextPair = std::pair<std::string_view, std::string_view>;

constexpr std::array<TextPair, 4> kPageTypes{{{".html", "text/html; charset=utf-8"},
                                              {".js", "text/javascript; charset=utf-8"},
                                              {".css", "text/css; charset=utf-8"},
                                              {".svg", "image/svg+xml"}}};

constexpr std::array<TextPair, 7> kPageHeaders{{
    // Trusted types turn any use of text as markup into an error. xterm.js makes style elements.
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types 'none'"},
    // A sandbox's own host is of the same site. These keep its pages out of our process.
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Origin-Agent-Cluster", "?1"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "no-referrer"},
    {"Cache-Control", "no-store"},
}};

Task<Reply> send_page(Request& request) {
  // That prefix is reached through hosts whose other paths lead to a gateway, which confines no
  // sandbox's pages.
  if (request.prefixed) {
    co_return fail(Code::kNotFound, "the dashboard is at /ui on the API's own host");
  }
  const std::string name = request.arguments.empty() ? "index.html" : request.arguments.at(0);
  const std::optional<std::string_view> content = embedded_file(name);
  for (const auto& [suffix, type] : kPageTypes) {
    if (!content || !name.ends_with(suffix)) continue;
    net::Response response{.body = std::string(*content)};
    response.headers.add("Content-Type", type);
    for (const auto& [header, value] : kPageHeaders) response.headers.add(header, value);
    co_return response;
  }
  co_return fail(Code::kNotFound, "the dashboard has no file {}", quote(name));
}

}  // namespace

void add_dashboard_pages(Router& router) {
  for (const char* pattern : {"/ui", "/ui/", "/ui/*"}) {
    router.add({"GET", pattern, Access::kOpen, send_page});
  }
}

}  // namespace sandbar::manager

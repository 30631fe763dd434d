// Distributions ship fmt only as a shared library, which the static agent cannot use, and its
// header-only mode costs seconds in each file. So files include <fmt/core.h> alone, and the
// functions that it declares are compiled here, once.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace sandbar {

[[gnu::used]] std::string (*keep_vformat)(fmt::string_view, fmt::format_args) = &fmt::vformat;
[[gnu::used]] void (*keep_assert_fail)(const char*, int, const char*) = &fmt::detail::assert_fail;

}  // namespace sandbar

#pragma once

#include <fmt/core.h>

#include <boost/system/result.hpp>
#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>

namespace sandbar {

enum class Code : std::uint8_t {
  kInvalid,
  kUnauthenticated,
  kForbidden,
  kNotFound,
  kAlreadyExists,
  kConflict,
  kTooLarge,
  kExhausted,
  kNoSpace,
  kRefused,  // Nothing listens there.
  kUnavailable,
  kTimeout,
  kUnsupported,
  kInternal,
};

// Code branches on `code` or `os_error`; a person reads what was tried, on what, and why it failed.
struct Error {
  Code code = Code::kInternal;
  std::string message;
  int os_error = 0;

  // The same error, with "<attempt>: " before its message.
  [[nodiscard]] Error within(std::string_view attempt) const;
};

template <class... Args>
Error fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

// Reads "<attempt>: <the system's text for `number`>", with the nearest code.
Error from_errno(int number, std::string_view attempt);

// The failure of the system call that has just returned.
template <class... Args>
Error os_fail(fmt::format_string<Args...> attempt, Args&&... args) {
  const int number = errno;  // Formatting may change it.
  return from_errno(number, fmt::format(attempt, std::forward<Args>(args)...));
}

int http_status(Code code);
Code code_of_http_status(int status);

// A value or an Error. `return {};` is success for Result<>.
template <class T = void>
class [[nodiscard]] Result : public boost::system::result<T, Error> {
 public:
  using boost::system::result<T, Error>::result;

  [[nodiscard]] bool failed_with(Code code) const {
    return this->has_error() && this->error().code == code;
  }
};

// What Result::value() does with an error.
[[noreturn]] void throw_exception_from_error(const Error& error, const boost::source_location&);

}  // namespace sandbar

#define SANDBAR_JOIN_TOKENS(a, b) a##b
#define SANDBAR_JOIN(a, b) SANDBAR_JOIN_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords and declarations.
#define SANDBAR_TRY(leave, ...)                                                           \
  do {                                                                                    \
    if (decltype(auto) try_result = (__VA_ARGS__); !try_result) leave try_result.error(); \
  } while (false)
#define SANDBAR_ASSIGN(leave, name, target, ...) \
  auto name = (__VA_ARGS__);                     \
  if (!name) leave name.error();                 \
  target = std::move(*name)
// NOLINTEND(bugprone-macro-parentheses)

// Pass an error on to the caller: TRY(f()); TRY_ASSIGN(auto x, g()); CO_ forms in coroutines.
#define TRY(...) SANDBAR_TRY(return, __VA_ARGS__)
#define CO_TRY(...) SANDBAR_TRY(co_return, __VA_ARGS__)
#define TRY_ASSIGN(target, ...) \
  SANDBAR_ASSIGN(return, SANDBAR_JOIN(try_value_, __COUNTER__), target, __VA_ARGS__)
#define CO_TRY_ASSIGN(target, ...) \
  SANDBAR_ASSIGN(co_return, SANDBAR_JOIN(try_value_, __COUNTER__), target, __VA_ARGS__)

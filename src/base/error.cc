#include "base/error.h"

#include <array>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace sandbar {
namespace {

// Where codes share a status, the first is the one that the status stands for.
constexpr std::array<std::pair<Code, int>, 14> kHttpStatuses{{
    {Code::kInvalid, 400},
    {Code::kUnauthenticated, 401},
    {Code::kForbidden, 403},
    {Code::kNotFound, 404},
    {Code::kConflict, 409},
    {Code::kAlreadyExists, 409},
    {Code::kTooLarge, 413},
    {Code::kExhausted, 429},
    {Code::kInternal, 500},
    {Code::kUnsupported, 501},
    {Code::kRefused, 502},
    {Code::kUnavailable, 503},
    {Code::kTimeout, 504},
    {Code::kNoSpace, 507},
}};

Code code_of_errno(int number) {
  switch (number) {
    case ENOENT:
    case ESRCH:
      return Code::kNotFound;
    case EEXIST:
    case EADDRINUSE:
      return Code::kAlreadyExists;
    case EACCES:
    case EPERM:
    case EROFS:
      return Code::kForbidden;
    case EINVAL:
    case EISDIR:
    case ENOTDIR:
    case ENAMETOOLONG:
    case ELOOP:
    case ENOTEMPTY:
      return Code::kInvalid;
    case E2BIG:
    case EFBIG:
      return Code::kTooLarge;
    case EAGAIN:
    case ENOMEM:
    case EMFILE:
    case ENFILE:
      return Code::kExhausted;
    case ENOSPC:
    case EDQUOT:
      return Code::kNoSpace;
    case ECONNREFUSED:
      return Code::kRefused;
    case ECONNRESET:
    case EPIPE:
    case EHOSTUNREACH:
    case ENETUNREACH:
      return Code::kUnavailable;
    case ETIMEDOUT:
      return Code::kTimeout;
    case ENOSYS:
    case EOPNOTSUPP:
      return Code::kUnsupported;
    default:
      return Code::kInternal;
  }
}

}  // namespace

Error Error::within(std::string_view attempt) const {
  return {code, fmt::format("{}: {}", attempt, message), os_error};
}

Error from_errno(int number, std::string_view attempt) {
  return Error{code_of_errno(number), std::generic_category().message(number), number}.within(
      attempt);
}

int http_status(Code code) {
  for (const auto& [known, status] : kHttpStatuses) {
    if (known == code) return status;
  }
  return 500;
}

Code code_of_http_status(int status) {
  for (const auto& [code, known] : kHttpStatuses) {
    if (known == status) return code;
  }
  return Code::kInternal;
}

void throw_exception_from_error(const Error& error, const boost::source_location& /*where*/) {
  throw std::runtime_error(error.message);
}

}  // namespace sandbar

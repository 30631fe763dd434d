#include "agent/frames.h"

#include "base/json.h"

namespace sandbar::agent {
namespace {

std::string_view connect_code(Code code) {
  switch (code) {
    case Code::kInvalid:
      return "invalid_argument";
    case Code::kUnauthenticated:
      return "unauthenticated";
    case Code::kForbidden:
      return "permission_denied";
    case Code::kNotFound:
      return "not_found";
    case Code::kAlreadyExists:
      return "already_exists";
    case Code::kTooLarge:
    case Code::kExhausted:
    case Code::kNoSpace:
      return "resource_exhausted";
    case Code::kTimeout:
      return "deadline_exceeded";
    case Code::kUnsupported:
      return "unimplemented";
    default:  // Never "unavailable", which SDKs take to mean that the sandbox is gone.
      return "internal";
  }
}

}  // namespace

std::string end_frame(const Result<>& outcome) {
  if (outcome) return net::closing_frame("{}");
  return net::closing_frame(fmt::format(R"({{"error":{}}})", connect_error(outcome.error())));
}

std::string connect_error(const Error& error) {
  return to_json(JsonObject{{"code", connect_code(error.code)}, {"message", error.message}});
}

int connect_status(Code code) { return connect_code(code) == "internal" ? 500 : http_status(code); }

}  // namespace sandbar::agent

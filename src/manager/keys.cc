#include "manager/keys.h"

#include "base/digest.h"
#include "base/encoding.h"

namespace sandbar::manager {
namespace {

// OpenKruise's, so that its users find the same owner on their sandboxes.
constexpr std::string_view kAdminKeyId = "550e8400-e29b-41d4-a716-446655440000";

}  // namespace

std::string make_api_key(Executor& executor) { return "e2b_" + to_hex(executor.random_bytes(20)); }

KeyRing::KeyRing(std::string_view admin_key) : admin_digest_(sha256(admin_key)) {}

Result<Principal> KeyRing::identify(std::string_view key) const {
  if (key.empty()) {
    return fail(Code::kUnauthenticated,
                "an API key is required: set E2B_API_KEY, or send X-API-Key");
  }
  if (!secrets_equal(sha256(key), admin_digest_)) {
    return fail(Code::kUnauthenticated, "the API key is not valid");
  }
  return Principal{.key_id = std::string(kAdminKeyId), .team = "default", .admin = true};
}

}  // namespace sandbar::manager

#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "objects/object.h"
#include "objects/quota.h"

// API keys as they are stored: one entry for each, in two Secrets of the system namespace.
namespace sandbar::manager {

// Ours, which holds digests alone.
inline constexpr std::string_view kOwnKeysSecret = "sandbar-api-keys";
// OpenKruise's, which holds the keys themselves.
inline constexpr std::string_view kKruiseKeysSecret = "e2b-key-store";

// OpenKruise's, so that its users find the same owner on their sandboxes.
inline constexpr std::string_view kAdminKeyId = "550e8400-e29b-41d4-a716-446655440000";
// Its keys reach every namespace.
inline constexpr std::string_view kAdminTeam = "admin";

// OpenKruise's wrapping of any key in the form that every SDK accepts.
std::string sdk_form_of(std::string_view key);

struct KeyRecord {
  std::string id;
  std::string name;
  std::string team;
  std::string created_at;
  std::string created_by;  // A key's id.
  Quota quota;
  // SHA-256 in hex, of the key and of its SDK form. Our keys are random, so no salt would add much.
  std::array<std::string, 2> digests;
  std::string first_letters;  // With the last, too few to help a guess.
  std::string last_letters;
  int64_t length = 0;
  // Where it is stored.
  std::string_view secret;
  std::string entry;

  void set_key(std::string_view key);
  // As an entry of kOwnKeysSecret.
  [[nodiscard]] std::string encoded() const;
};

// A malformed entry is logged and left out.
std::vector<KeyRecord> read_key_records(const Object& secret);

}  // namespace sandbar::manager

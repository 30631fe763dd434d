#pragma once

#include <cstdint>
#include <string>

#include "base/times.h"

namespace sandbar::manager {

// Whose ways a request follows, where E2B's and OpenKruise's differ.
enum class Manner : uint8_t { kE2b, kKruise };

// What an operator may choose for the API.
struct Options {
  std::string admin_key;  // With none, only the keys of the key store are accepted.
  bool check_keys = true;
  std::string domain;  // Told to clients. Empty for the one at which each reached us.
  Duration longest_timeout = 720h;
  std::string id_prefix;
  // Whether paths outside /kruise/api, too, follow OpenKruise where it differs from E2B.
  bool kruise_everywhere = false;
};

}  // namespace sandbar::manager

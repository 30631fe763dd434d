#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/executor.h"
#include "objects/object.h"

namespace sandbar {

// Keeps secrets out of objects: tokens are derived from one key, and what must be stored is sealed
// with it. Any replica that has the key gets the same tokens.
class Vault {
 public:
  explicit Vault(std::string key) : key_(std::move(key)) {}

  // Hex, and unrelated to what any other purpose or subject gives.
  [[nodiscard]] std::string derive(std::string_view purpose, std::string_view subject) const;

  // What the sandbox's agent must be shown before it obeys.
  [[nodiscard]] std::string init_secret(const Object& sandbox) const;
  // Each is empty if the sandbox was claimed without it. One that OpenKruise claimed keeps its own.
  [[nodiscard]] std::string access_token(const Object& sandbox) const;
  [[nodiscard]] std::string traffic_token(const Object& sandbox) const;

  // AES-256-GCM, as base64. It opens only with the same `context`.
  [[nodiscard]] Result<std::string> seal(Executor& executor, std::string_view text,
                                         std::string_view context) const;
  [[nodiscard]] Result<std::string> unseal(std::string_view sealed, std::string_view context) const;

 private:
  [[nodiscard]] std::string mac(std::string_view purpose, std::string_view subject) const;

  std::string key_;
};

}  // namespace sandbar

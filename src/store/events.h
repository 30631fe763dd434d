#pragma once

#include <cstdint>
#include <string>

#include "base/log.h"
#include "objects/object.h"

namespace sandbar {

// Notes for people about what happened to an object. Recording never waits or fails: a note may be
// late or lost.
class Events {
 public:
  enum class Type : uint8_t { kNormal, kWarning };

  virtual ~Events() = default;
  virtual void record(const Object& object, Type type, std::string_view reason,
                      std::string_view message) = 0;
  // Those of the object with this uid that are kept here, and not in the store. Oldest first, with
  // the fields of Kubernetes' Events.
  [[nodiscard]] virtual JsonArray about(std::string_view /*uid*/) const { return {}; }
};

// For the embedded store, where a write for each would slow what it tells of.
class LoggedEvents final : public Events {
 public:
  void record(const Object& object, Type type, std::string_view reason,
              std::string_view message) override {
    const std::string text = fmt::format("{} {}: {}: {}", object["kind"].text(),
                                         object.key().to_string(), reason, message);
    if (type == Type::kWarning) {
      log::info("{}", text);
    } else {
      log::debug("{}", text);
    }
  }
};

}  // namespace sandbar

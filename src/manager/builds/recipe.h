#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/json.h"
#include "manager/template_names.h"

// The two requests that describe a build, read and checked.
namespace sandbar::manager {

// 0 keeps what the base has.
struct BuildSize {
  int64_t cpus = 0;
  int64_t memory_mib = 0;
  int64_t more_disk_mib = 0;
  // What a sandbox may ask for at most. 0 for no bound.
  int64_t most_cpus = 0;
  int64_t most_memory_mib = 0;

  static BuildSize of(JsonView fields);
  [[nodiscard]] JsonObject fields() const;
};

// POST /v3/templates.
struct BuildWish {
  TemplateName name;
  std::vector<std::string> tags;  // At least one.
  BuildSize size;
};
Result<BuildWish> read_build_wish(Json body);

struct BuildStep {
  enum class Type : uint8_t { kCopy, kRun, kEnv, kWorkdir, kUser };

  Type type = Type::kRun;
  std::vector<std::string> args;  // With "" for each that was left out.
  std::string files_hash;
  bool force = false;

  // For the log. It leaves out the values of variables.
  [[nodiscard]] std::string describe() const;
  // All that decides what it does.
  [[nodiscard]] Json identity() const;
};

// POST /v2/templates/{name}/builds/{id}.
struct Recipe {
  static constexpr size_t kMostSteps = 256;
  static constexpr size_t kMostBytes = size_t{512} << 10U;

  std::string from_image;  // Exactly one of these two. The SDKs' default image is a template.
  std::string from_template;
  std::string registry_user;
  std::string registry_password;
  std::vector<BuildStep> steps;
  std::string start_command;
  std::string ready_command;
  bool force = false;
};
Result<Recipe> read_recipe(Json body);

}  // namespace sandbar::manager

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "controllers/context.h"
#include "manager/builds/recipe.h"
#include "manager/keys.h"
#include "store/index.h"

namespace sandbar::manager {

enum class BuildStatus : uint8_t { kWaiting, kBuilding, kReady, kError };
std::string_view name_of(BuildStatus status);

// What any replica needs in order to answer for a build, or to take it over.
struct BuildRecord {
  static constexpr int64_t kFormat = 1;

  std::string id;
  std::string team;
  std::string name;
  std::vector<std::string> tags;
  BuildSize size;
  BuildStatus status = BuildStatus::kWaiting;
  Time created;
  Time started;
  Time updated;  // While it is building, its runner's sign of life.

  Principal asker;
  std::string recipe;  // Sealed, and dropped at the end: it may hold a password.
  std::string runner;
  int64_t attempts = 0;

  std::string failed_step;  // "base", "finalize" or a number. Empty if no step is to blame.
  std::string failure;

  [[nodiscard]] bool finished() const { return status >= BuildStatus::kReady; }
  void fail_with(std::string step, std::string message);
};

// Each record is a ConfigMap in the system namespace.
class BuildRecords {
 public:
  explicit BuildRecords(const Context& context);

  Cache& cache() { return cache_; }
  [[nodiscard]] Key key_of(std::string_view id) const;
  static std::string id_at(const Key& key);
  // Fails for one of a later release.
  static Result<BuildRecord> parse(const Object& stored);

  // From the cache, the newest first. Those that cannot be parsed are left out.
  [[nodiscard]] std::vector<BuildRecord> of_team(std::string_view team) const;
  [[nodiscard]] std::vector<BuildRecord> of_template(std::string_view team,
                                                     std::string_view name) const;
  [[nodiscard]] std::vector<BuildRecord> all() const;
  // From the store.
  Task<Result<BuildRecord>> read(std::string id);

  Task<Result<>> create(BuildRecord record);
  // Writes what `change` makes of the stored record, unless it fails. It may be called again.
  Task<Result<BuildRecord>> amend(std::string id, std::function<Result<>(BuildRecord&)> change);
  Task<Result<>> remove(std::string id);

 private:
  Context context_;
  Cache& cache_;
  Index by_team_;
  Index by_template_;
};

}  // namespace sandbar::manager

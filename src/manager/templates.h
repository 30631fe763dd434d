#pragma once

#include <string_view>
#include <vector>

#include "controllers/context.h"
#include "controllers/throttle.h"
#include "manager/keys.h"
#include "store/index.h"

namespace sandbar::manager {

// Without its tag, or the name of the asker's own team.
std::string plain_template_id(const Principal& principal, std::string_view id);

// Also for one that is another team's.
Error no_such_template(std::string_view id);

// Its public templates need no "<team>/" before their names.
inline constexpr std::string_view kBuiltInTeam = "default";
inline constexpr std::string_view kBuiltInBase = "default/base";

// E2B's templates are SandboxSets and SandboxTemplates, by name.
class Templates {
 public:
  explicit Templates(const Context& context);

  // Where "[<namespace>/]<name>[:<tag>]" leads, if that is the asker's or public. Fails with
  // kNotFound.
  [[nodiscard]] Result<Key> locate(const Principal& principal, std::string_view id) const;
  // What to claim from: the set that is there, else a set that keeps the template that is there
  // warm, else that template.
  [[nodiscard]] Result<ObjectPtr> find(const Principal& principal, std::string_view id) const;
  // The same, but asks the store for one that the cache lacks: another replica may just have built
  // it.
  Task<Result<ObjectPtr>> seek(const Principal& principal, std::string_view id) const;
  // Refuses `limits` past the maxCpuCount or maxMemoryMB that the template was built with.
  [[nodiscard]] Result<> check_size(const Object& source, const StringMap& limits) const;
  // What describes the template at `key`. A set hides a manifest's template of its name.
  [[nodiscard]] ObjectPtr named(const Key& key) const;
  [[nodiscard]] bool is_public_at(const Key& key) const;
  // All that named() gives and the asker may use, without other teams' unless they are built in.
  [[nodiscard]] std::vector<ObjectPtr> all(const Principal& principal) const;

 private:
  [[nodiscard]] ObjectPtr find_at(const Key& key) const;

  Executor& executor_;
  mutable Ration reads_{20, 50};
  Cache& sets_;
  Cache& templates_;
  Index sets_by_template_;
  Index sets_by_name_;
  Index templates_by_name_;
  Index templates_by_checkpoint_;
};

}  // namespace sandbar::manager

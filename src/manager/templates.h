#pragma once

#include <string_view>
#include <vector>

#include "controllers/context.h"
#include "manager/keys.h"
#include "store/index.h"

namespace sandbar::manager {

// Without its tag, or the name of the asker's own team.
std::string plain_template_id(const Principal& principal, std::string_view id);

// E2B's templates are SandboxSets and SandboxTemplates, by name.
class Templates {
 public:
  explicit Templates(const Context& context);

  // What to claim from for "[<namespace>/]<name>": the set of that name, else a set that keeps the
  // template of that name warm, else that template. Fails with kNotFound.
  [[nodiscard]] Result<ObjectPtr> find(const Principal& principal, std::string_view id) const;
  // Every SandboxSet and SandboxTemplate that the asker may use. A set hides a template of its
  // name.
  [[nodiscard]] std::vector<ObjectPtr> all(const Principal& principal) const;

 private:
  [[nodiscard]] ObjectPtr find_at(const Key& key) const;

  Cache& sets_;
  Cache& templates_;
  Index sets_by_template_;
  Index sets_by_name_;
  Index templates_by_name_;
};

}  // namespace sandbar::manager

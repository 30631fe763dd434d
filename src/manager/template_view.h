#pragma once

#include <map>
#include <string>
#include <vector>

#include "manager/builds/records.h"
#include "manager/template_catalog.h"
#include "manager/templates.h"

namespace sandbar::manager {

// All that is known of one template, and that the asker may know.
struct TemplateFacts {
  std::string team;
  std::string name;
  bool own = false;  // Otherwise it is public, and only its tags are known.
  bool open = false;
  ObjectPtr manifest;  // The SandboxSet or SandboxTemplate, unless builds or snapshots made it.
  std::vector<ObjectPtr> objects;
  std::vector<BuildRecord> records;
};

// Templates as the API shows them.
class TemplateViews {
 public:
  // The asker's sandboxes, by their namespace and the template that they were asked for as.
  struct Use {
    int64_t count = 0;
    Time last;
  };
  using Uses = std::map<Key, Use>;

  TemplateViews(const Context& context, const Templates& templates, const TemplateCatalog& catalog,
                const BuildRecords& records);

  // Any tag in `id` plays no part. Fails with kNotFound.
  [[nodiscard]] Result<TemplateFacts> find(const Principal& asker, std::string_view id) const;
  // By team, then name.
  [[nodiscard]] std::vector<TemplateFacts> all(const Principal& asker) const;
  [[nodiscard]] Uses uses(const Principal& asker) const;

  // The newest first, each with its tags.
  [[nodiscard]] JsonArray builds(const TemplateFacts& facts) const;
  // With the fields of every version of the API.
  [[nodiscard]] JsonObject summary(const TemplateFacts& facts, const Principal& asker,
                                   const Uses& uses) const;

 private:
  [[nodiscard]] TemplateFacts gather(const Principal& asker, std::string team,
                                     std::string name) const;
  [[nodiscard]] JsonObject build_of(const Object& source) const;

  const Templates& templates_;
  const TemplateCatalog& catalog_;
  const BuildRecords& records_;
  const Cache& referred_;
  const Cache& sandboxes_;
};

}  // namespace sandbar::manager

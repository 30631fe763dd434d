#pragma once

#include <string>
#include <vector>

#include "controllers/context.h"
#include "manager/template_names.h"
#include "store/index.h"

namespace sandbar::manager {

// "true" on a Checkpoint that is to go when no SandboxTemplate starts from it.
inline constexpr std::string_view kCollectLabel = "sandbar.dev/collect";

// A finished build, or a snapshot.
struct Publication {
  std::string team;
  std::string name;               // From TemplateName::parse. Empty for a random one.
  std::vector<std::string> tags;  // From parse_tags. Empty for the default tag.
  std::string build_id;           // A UUID.
  Json spec;                      // Of a SandboxTemplate.
  StringMap labels;
  StringMap annotations;
};

// Makes and removes the SandboxTemplates of builds and snapshots. Each is whole in one write, and
// every call may be repeated after a crash. Any number of processes may each have one.
class TemplateCatalog {
 public:
  static constexpr size_t kMostObjectsOfATeam = 10'000;
  static constexpr size_t kMostTags = 200;
  static constexpr size_t kKeptUntaggedBuilds = 10;

  explicit TemplateCatalog(const Context& context);

  // A template's builds and tags, the newest first.
  [[nodiscard]] std::vector<ObjectPtr> objects(std::string_view team, std::string_view name) const;
  // The tags that point at a build, in order.
  [[nodiscard]] std::vector<std::string> tags(const Object& build) const;
  // Whether these tags can be given: a manifest's name is not taken over, and no limit is passed.
  [[nodiscard]] Result<> check_room(std::string_view team, std::string_view name,
                                    const std::vector<std::string>& tags) const;

  // Gives the build's own object. Old builds without a tag are then removed.
  Task<Result<ObjectPtr>> publish(Publication publication);
  // Points the tags at the build that `source`, one of objects(), stands for.
  Task<Result<>> tag(ObjectPtr source, std::vector<std::string> tags);
  Task<Result<>> set_public(std::string team, std::string name, bool open);
  // Fails with kInvalid if a SandboxSet keeps one of them warm.
  [[nodiscard]] Result<> check_not_pooled(const std::vector<ObjectPtr>& objects) const;
  // Removes none unless that check passes.
  Task<Result<>> remove(std::vector<ObjectPtr> objects);
  // Brings what other processes have written of a template into the cache.
  Task<Result<>> refresh(std::string team, std::string name);

 private:
  Task<Result<>> put_tag(Object wanted);
  Task<Result<>> prune(std::string team, std::string name);
  [[nodiscard]] const Object* pool_of(const Object& source) const;

  Context context_;
  Cache& sets_;
  Cache& templates_;
  Index by_stem_;
  Index by_team_;
  Index sets_by_template_;
};

}  // namespace sandbar::manager

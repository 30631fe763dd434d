#pragma once

#include <string>
#include <vector>

#include "controllers/kruise/allocator.h"
#include "manager/keys.h"
#include "manager/options.h"
#include "store/index.h"

namespace sandbar::manager {

// On a claim.
inline constexpr std::string_view kVolumeNameAnnotation = "sandbar.dev/volume-name";

// Also for one that is another team's.
Error no_such_volume(std::string_view id);

// An E2B volume is a PersistentVolumeClaim of its team's namespace, and its id is the claim's uid.
// Its content is reached through a porter: a hidden sandbox that mounts the claim and runs nothing
// but our agent. A porter is made on demand, and ends by its deadline once it is left alone.
class Volumes {
 public:
  static constexpr size_t kMostOfTeam = 1000;
  static constexpr size_t kMostPortersOfTeam = 64;
  static constexpr Duration kPorterTime = 2min;

  // `options` must outlive it.
  Volumes(const Context& context, const VolumeOptions& options, kruise::Allocator& allocator);

  Task<Result<ObjectPtr>> create(std::string team, std::string name);
  Task<Result<std::vector<ObjectPtr>>> list(const Principal& asker);
  Task<Result<ObjectPtr>> find(const Principal& asker, std::string id);
  // The claim at `key`, if it is still the volume `id`.
  Task<Result<ObjectPtr>> find_at(Key key, std::string id);
  // Refuses one that a sandbox has mounted.
  Task<Result<>> remove(ObjectPtr claim);

  // Has the order mount `wanted`, which is E2B's list of names and paths.
  Task<Result<>> add_mounts(kruise::Order& order, Json wanted);

  // One that is ready, and has at least a third of kPorterTime left.
  Task<Result<ObjectPtr>> porter_of(ObjectPtr claim);
  // Gives it kPorterTime from now.
  Task<Result<ObjectPtr>> prolong(const ObjectPtr& porter);
  Task<Result<>> dismiss(ObjectPtr porter) { return sandboxes_.remove(std::move(porter)); }

 private:
  Task<Result<ObjectPtr>> create_claim(Object claim);
  Task<Result<>> open_for_mounts(ObjectPtr claim);
  Task<Result<ObjectPtr>> hire_porter(ObjectPtr claim);

  Context context_;
  const VolumeOptions& options_;
  kruise::Allocator& allocator_;
  Store& store_;
  Cache& sandboxes_;
  Index porters_;                                   // By namespace.
  std::multimap<std::string, std::string> hiring_;  // Namespaces, and the claims' uids.
  Signal hired_;
};

}  // namespace sandbar::manager

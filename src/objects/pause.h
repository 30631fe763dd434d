#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "objects/object.h"
#include "objects/state.h"

// How every dialect asks for a pause, records one, and names a checkpoint. See docs/state.md.
namespace sandbar {

// What a pause keeps. kNothing keeps only volumes.
enum class Keep : uint8_t { kNothing, kFreeze, kFilesystem, kMemory };

// "stop", "freeze", "filesystem" or "memory".
std::string_view name_of(Keep keep);
std::optional<Keep> keep_named(std::string_view name);
// Not for kNothing.
StateLevel level_of(Keep keep);

// On a sandbox of any dialect: what its next pause is to keep. Levels with commas between them, of
// which the first that can be had is taken, or either of the two words below.
inline constexpr std::string_view kPauseLevelAnnotation = "sandbar.dev/pause-level";
inline constexpr std::string_view kDefaultLevel = "default";  // The server's, or else any.
inline constexpr std::string_view kLiveLevel = "live";        // Any that keeps memory.
Result<std::vector<Keep>> read_levels(std::string_view text, Keep server_default);
// With the value "filesystem", a paused sandbox wakes with its files and new processes.
inline constexpr std::string_view kResumeLevelAnnotation = "sandbar.dev/resume-level";
// Checks those of the two annotations that `object` has.
Result<> check_pause_annotations(const Object& object);
inline bool resumes_cold(const Object& object) {
  return object.annotation(kResumeLevelAnnotation) == "filesystem";
}

enum class PauseStage : uint8_t {
  kAwake,
  kFreezing,
  kFrozen,
  kThawing,
  kSaving,
  kMoving,     // Saving a pod that is frozen.
  kReleasing,  // The checkpoint is whole, and the pod is to go.
  kStored,
  kRestoring,
};

// An object's status.pause.
struct PauseRecord {
  PauseStage stage = PauseStage::kAwake;
  Keep kept = Keep::kNothing;
  std::string checkpoint;
  Time since;            // When it froze, or last failed.
  int64_t restarts = 0;  // Of its containers, when it froze.
  bool memory_lost = false;
  std::optional<Error> failure;
  int64_t generation = 0;  // The one that `failure` answers.
  Json spec;               // For the dialect: what the pod was made from.

  static PauseRecord of(const Object& object);
  void write_to(Json& status) const;
};
PauseStage pause_stage_of(const Object& object);

// The checkpoint that a pod starts from. It has no id if there is none.
struct Origin {
  std::string checkpoint;
  bool files_only = false;

  // From a pod's or a pod template's metadata.
  static Origin in(JsonView metadata);
  void write_to(Json& metadata) const;
};

// Stands for `image` with a checkpoint's files, where only an image can be named.
std::string checkpoint_image(std::string_view checkpoint, std::string_view image);
// The checkpoint, which is empty for an ordinary image, and the image under it.
std::pair<std::string_view, std::string_view> split_checkpoint_image(std::string_view image);

// Every checkpoint that an object of any kind needs kept.
std::vector<std::string> checkpoints_named_by(const Object& object);

}  // namespace sandbar

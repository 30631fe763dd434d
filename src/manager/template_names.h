#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "objects/object.h"

// How E2B's names, tags and builds map to SandboxTemplates. Each finished build or snapshot is one
// that never changes, named as if its id were a tag, and each tag is a copy of one of those.
namespace sandbar::manager {

inline constexpr std::string_view kDefaultTag = "default";

// On all of them: stem_of() the template's name, the build's id, and the name itself.
inline constexpr std::string_view kStemLabel = "sandbar.dev/template";
inline constexpr std::string_view kBuildLabel = "sandbar.dev/build";
inline constexpr std::string_view kNameAnnotation = "sandbar.dev/template-name";
// On a tag's alone.
inline constexpr std::string_view kTagAnnotation = "sandbar.dev/tag";
// When the build ended, or the tag was moved.
inline constexpr std::string_view kPublishedAnnotation = "sandbar.dev/published-at";
// On a build's: the sizes that it was asked for, by the API's names.
inline constexpr std::string_view kSizeAnnotation = "sandbar.dev/build-size";

// "[<team>/]<name>[:<tag>]". What is left out is empty.
struct TemplateName {
  std::string team;
  std::string name;
  std::string tag;

  // In lower case, and unchecked: for what is only looked up.
  static TemplateName of(std::string_view text);
  // For what is to be made. Fails with kInvalid.
  static Result<TemplateName> parse(std::string_view text);
};

// In lower case, sorted, each once. Fails with kInvalid.
Result<std::vector<std::string>> parse_tags(const std::vector<std::string>& tags);
bool is_uuid(std::string_view text);

// The name if Kubernetes allows it, else one that is like it and no other's.
std::string stem_of(std::string_view name);
// "<stem>" for the default tag, else "<stem>.<tag>", with a digest for a tag that does not fit.
std::string object_name_for(std::string_view name, std::string_view tag);

// Whether a SandboxTemplate came from a build or a snapshot, and not from a manifest.
inline bool is_published(const Object& source) { return !source.label(kStemLabel).empty(); }
inline bool is_build_object(const Object& source) {
  return is_published(source) && source.annotation(kTagAnnotation).empty();
}
Time published_at(const Object& source);
// The id of the checkpoint that its sandboxes start from. Empty if there is none.
std::string_view checkpoint_of(const Object& source);

}  // namespace sandbar::manager

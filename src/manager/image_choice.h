#pragma once

#include <string_view>

#include "manager/requests.h"
#include "manager/templates.h"

// Sandboxes from an image that the asker names.
namespace sandbar::manager {

// A Secret that pods made from such images log in with, if their namespace has it.
inline constexpr std::string_view kTeamPullSecret = "image-pull";

// Gives the image to the first container of a pod template, or of a patch of one. Unless the asker
// is an admin, its pull is confined.
Result<> name_image(Json& pod, std::string_view image, const Principal& asker, bool embedded);
// The same for a blueprint. The image's own command is not run.
Result<> use_image(Json& blueprint, std::string_view image, const Principal& asker, bool embedded);

// Sets the order's source. A template id that starts with a registry's host is an image, which
// takes the place of the template `base`'s.
Task<Result<>> choose_source(const Context& context, const Templates& templates,
                             const Principal& asker, NewSandbox& wanted);
// Waits for the pull of such an image, so that its failure is the request's.
Task<Result<>> await_image(const Context& context, NewSandbox& wanted);

}  // namespace sandbar::manager

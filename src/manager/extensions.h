#pragma once

#include "manager/requests.h"

// What OpenKruise's clients put in the metadata of a create.
namespace sandbar::manager {

inline constexpr std::string_view kReturnIpKey = "e2b.agents.kruise.io/return-sandbox-ip";

// Whether a label's or an annotation's key steers Sandbar, and so is no client's to set or see.
bool is_reserved_key(std::string_view key);

// Moves the e2b.agents.kruise.io/ keys out of the metadata and into the order.
Result<> read_extensions(NewSandbox& request);
// Makes labels of the "label:" keys, and annotations of the others.
Result<> read_metadata_as_annotations(NewSandbox& request);

// By its characters alone. Whoever pulls it reads it properly.
Result<> check_image_name(std::string_view name);

}  // namespace sandbar::manager

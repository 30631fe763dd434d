#pragma once

#include <string_view>

#include "manager/requests.h"
#include "objects/vault.h"

// A Sandbox, as E2B's clients see it.
namespace sandbar::manager {

// Holds JSON, since E2B's keys may be any text and an annotation's may not.
inline constexpr std::string_view kMetadataAnnotation = "sandbar.dev/metadata";

Position position_of(const Object& sandbox);
bool matches(const Object& sandbox, const ListQuery& query);

// The reply to create and connect.
Json connection_view(const Object& sandbox, const Vault& vault);
Json listed_view(const Object& sandbox);
Json detail_view(const Object& sandbox, const Vault& vault);

// The domain under which a client that reached us at `host` finds sandboxes' own hosts.
std::string domain_for(std::string_view host);

}  // namespace sandbar::manager

#pragma once

#include <string_view>

#include "controllers/context.h"
#include "manager/options.h"
#include "manager/requests.h"
#include "manager/router.h"

// A Sandbox, as E2B's and OpenKruise's clients see it.
namespace sandbar::manager {

// Holds JSON, since E2B's keys may be any text and an annotation's may not.
inline constexpr std::string_view kMetadataAnnotation = "sandbar.dev/metadata";

StringMap metadata_of(const Object& sandbox, Manner manner);
Position position_of(const Object& sandbox);
bool matches(const Object& sandbox, const ListQuery& query, Manner manner);

// cpuCount, memoryMB and diskSizeMB, of a blueprint's first container.
JsonObject size_of(JsonView blueprint);

class SandboxViews {
 public:
  SandboxViews(const Context& context, const Options& options);

  // The reply to create and connect.
  [[nodiscard]] Json connection(const Object& sandbox, Manner manner) const;
  [[nodiscard]] Json listed(const Object& sandbox, Manner manner) const;
  [[nodiscard]] Json detail(const Object& sandbox, Manner manner) const;

  // Under which the asker finds sandboxes' ports.
  [[nodiscard]] std::string domain(const Request& request) const;
  // Any of the views, with that domain.
  [[nodiscard]] net::Response reply(int status, Json view, const Request& request) const;

 private:
  [[nodiscard]] JsonObject identity(const Object& sandbox) const;

  const Vault& vault_;
  const Options& options_;
  const Cache& templates_;
};

// The domain under which a client that reached us at `host` finds sandboxes' own hosts.
std::string domain_for(std::string_view host);

}  // namespace sandbar::manager

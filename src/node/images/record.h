#pragma once

#include <set>
#include <span>
#include <string>

#include "base/json.h"
#include "node/images/image_store.h"

// The file names/<hash of a name>, which holds all that is known of that name.
namespace sandbar::node::images {

inline constexpr std::string_view kEveryTeam = "*";

struct Record {
  std::string name;  // Canonical.
  Image image;
  // These two are empty for an image that was imported.
  std::string digest;             // What the registry gave for the name.
  std::set<std::string> readers;  // The teams that could pull it, or kEveryTeam.

  [[nodiscard]] bool imported() const { return digest.empty(); }
  // The admin's pods have no `tenant`.
  [[nodiscard]] bool is_open_to(const std::string& tenant) const {
    return tenant.empty() || imported() || readers.contains(tenant) ||
           readers.contains(std::string(kEveryTeam));
  }
  [[nodiscard]] std::string to_text() const;
};

// `settings` are the Env, Cmd and so on of its configuration.
Image image_of(const Path& folder, std::string id, JsonView settings,
               std::span<const std::string> layers);

Path record_path(const Path& folder, std::string_view canonical);
Result<Record> read_record(const Path& folder, const Path& path);

}  // namespace sandbar::node::images

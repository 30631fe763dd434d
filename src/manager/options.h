#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/times.h"

namespace sandbar::manager {

// Whose ways a request follows, where E2B's and OpenKruise's differ.
enum class Manner : uint8_t { kE2b, kKruise };

// Of the claims behind E2B's volumes, and of the pods through which their content is reached.
struct VolumeOptions {
  std::string storage_class;  // Empty for the default one.
  std::string size = "10Gi";
  std::string access_mode = "ReadWriteMany";
  std::string porter_image = "sandbar/base";
  std::vector<std::string> porter_command;

  // For a cluster, where the agent runs beside a container's own command.
  void use_agent_image(std::string image) {
    porter_image = std::move(image);
    porter_command = {"/usr/local/bin/sandbar-agent", "--pause"};
  }
};

// What an operator may choose for the API.
struct Options {
  std::string admin_key;  // With none, only the keys of the key store are accepted.
  bool check_keys = true;
  std::string domain;  // Told to clients. Empty for the one at which each reached us.
  Duration longest_timeout = 720h;
  Duration shortest_resume = 300s;  // The least timeout that OpenKruise's resume gives.
  std::string id_prefix;
  VolumeOptions volumes;
  size_t team_pool_size = 2;
  // Whether paths outside /kruise/api, too, follow OpenKruise where it differs from E2B.
  bool kruise_everywhere = false;
};

}  // namespace sandbar::manager

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "cli/cluster.h"

// `sandbar doctor`: whether Sandbar can work here, and what to do where it cannot.
namespace sandbar::cli {

struct Finding {
  // With a warning Sandbar works, but lacks something.
  enum class Status : uint8_t { kOk, kWarn, kFail };

  Status status = Status::kOk;
  std::string check;
  std::string found;
  std::string remedy;  // Every finding that is not kOk has one.

  static Finding ok(std::string check, std::string found) {
    return {Status::kOk, std::move(check), std::move(found), {}};
  }
  static Finding warning(std::string check, std::string found, std::string remedy) {
    return {Status::kWarn, std::move(check), std::move(found), std::move(remedy)};
  }
  static Finding failure(std::string check, std::string found, std::string remedy) {
    return {Status::kFail, std::move(check), std::move(found), std::move(remedy)};
  }
};
using Findings = std::vector<Finding>;

// For the user who runs it. It starts a trial container in a temporary folder, and removes both.
Findings examine_machine(const Path& data_dir);
// It changes nothing. An installed controller's own dialects take the place of `dialects`.
Findings examine_cluster(const Path& kubeconfig, const Dialects& dialects);

}  // namespace sandbar::cli

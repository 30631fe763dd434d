#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cli/command.h"
#include "net/loop.h"
#include "store/blobs/blob_store.h"

// Where the roles on Kubernetes keep checkpoints, volumes' content and build files.
namespace sandbar::cli {

struct BlobOptions {
  std::string folder;
  std::string bucket;
  std::string prefix = "sandbar";
  std::string region = "us-east-1";
  std::string endpoint;
  bool path_style = false;
  std::string credentials_folder;
  std::string authorities_file;
  uint64_t most_checkpoint_bytes = uint64_t{20} << 30U;

  bool operator==(const BlobOptions&) const = default;
};

std::vector<Flag> blob_flags(BlobOptions& options);

// Null if the options name no store.
Result<std::unique_ptr<BlobStore>> open_blobs(net::Loop& loop, const BlobOptions& options);

// Clears what crashes have left in the store, now and then, until it is cancelled.
Task<> keep_sweeping(Executor& executor, BlobStore& store);

}  // namespace sandbar::cli

#pragma once

#include <memory>

#include "base/executor.h"
#include "base/file.h"
#include "store/blobs/blob_store.h"

namespace sandbar {

// Each blob is a file below `root`, which is made if need be. Any number of processes may share
// the folder, over NFS too: it takes no locks, and a write shows by one rename.
Result<std::unique_ptr<BlobStore>> open_folder_blobs(Executor& executor, const Path& root);

}  // namespace sandbar

#pragma once

#include <memory>

#include "store/blobs/blob_store.h"
#include "store/blobs/s3_client.h"

namespace sandbar {

// Each blob is an object below the prefix, in Amazon's S3 or any store that speaks as it does. It
// makes no request, so it works while the server is down.
Result<std::unique_ptr<BlobStore>> open_s3_blobs(net::Loop& loop, s3::Options options);

}  // namespace sandbar

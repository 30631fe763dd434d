#pragma once

#include "base/error.h"
#include "base/task.h"
#include "objects/object.h"

namespace sandbar {

// The images of a place that pulls them itself.
class PodImages {
 public:
  virtual ~PodImages() = default;

  // Ends once the image of the first container of `pod`, which need not exist, is here. After
  // `patience` it fails with kUnavailable and says how far the pull is; the pull goes on.
  virtual Task<Result<>> fetch(Object pod, Duration patience) = 0;
};

}  // namespace sandbar

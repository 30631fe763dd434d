#pragma once

#include <optional>

#include "manager/keys.h"
#include "objects/object.h"

// From the body of `POST /sandbar/v1/batches` to a BatchSandbox. No I/O.
namespace sandbar::manager {

// On a batch that was made through the API, and so may be deleted through it.
inline constexpr std::string_view kBatchOwnerAnnotation = "sandbar.dev/made-with-key";

struct BatchRequest {
  static constexpr size_t kMostMembers = 1000;

  std::string name;
  std::string template_id;  // One of these two.
  std::string pool;
  size_t count = 0;
  JsonArray tasks;       // None, or one for each member.
  bool partial = false;  // A pool that could never hold them all gets the first ones.
  Duration lifetime{};

  static Result<BatchRequest> read(Json body);
};

Result<Object> batch_from_pool(BatchRequest request, const Object& pool, Time now);
// `blueprint` is a kruise template's.
Result<Object> batch_from_template(const BatchRequest& request, std::string_view ns,
                                   JsonView blueprint, const Principal& asker, bool embedded,
                                   Time now);

}  // namespace sandbar::manager

#pragma once

#include <string>

#include "net/http_server.h"
#include "store/store.h"

namespace sandbar::webhooks {

// The answers to an API server's AdmissionReviews and ConversionReviews.
class Reviews {
 public:
  static constexpr size_t kMostReviewBytes = size_t{7} << 20U;  // Two objects of the largest size.
  static constexpr size_t kMostConversionBytes = size_t{64} << 20U;  // A page of a list.

  // `own_user` is the controller's, which may delete any pod.
  Reviews(Store& store, std::string own_user) : store_(store), own_user_(std::move(own_user)) {}

  Task<> serve(net::Exchange& exchange);
  // The review, with its response in place of its request. Fails with kNotFound for another path.
  Task<Result<Json>> answer(std::string path, Json review);

 private:
  Task<Json> guard_pod(JsonView request);
  Task<Json> guard_operation(const Kind& kind, JsonView request);

  Store& store_;
  std::string own_user_;
};

}  // namespace sandbar::webhooks

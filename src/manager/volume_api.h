#pragma once

#include "manager/router.h"
#include "manager/volumes.h"
#include "net/proxy.h"

namespace sandbar::manager {

// /volumes, which takes an API key, and /volumecontent, which takes a volume's token.
class VolumeApi {
 public:
  VolumeApi(const Context& context, Volumes& volumes, Router& router);

 private:
  Task<Reply> create(Request& request);
  Task<Reply> list(Request& request);
  Task<Reply> get(Request& request);
  Task<Reply> remove(Request& request);
  Task<Reply> carry(std::string_view resource, Request& request);

  Task<Reply> describe(int status, ObjectPtr claim, const Principal& asker);
  Task<Result<std::string>> token_for(std::string id, std::string grant);
  Task<Result<ObjectPtr>> admit(Request& request);
  Task<Result<>> forward(Request& request, std::string_view resource, ObjectPtr porter);
  Task<> keep_at_work(ObjectPtr porter);

  Context context_;
  Volumes& volumes_;
  KeyRing& keys_;
  Shares& requests_;
  net::Proxy proxy_;
};

}  // namespace sandbar::manager

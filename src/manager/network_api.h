#pragma once

#include "controllers/kruise/directory.h"
#include "controllers/kruise/order.h"
#include "manager/router.h"

// E2B's egress settings: at create, in a sandbox's description, and by PUT.
namespace sandbar::manager {

// Whether this field of `network` is read here.
bool is_egress_field(std::string_view name);
// From create's `network`.
Result<> read_egress(JsonView network, kruise::Order& order);
// Into a sandbox's description.
void describe_egress(const Object& sandbox, Json& view);

// PUT /sandboxes/{id}/network, and the refusal of /secrets, which serve `rules` alone.
class NetworkApi {
 public:
  NetworkApi(const Context& context, kruise::Directory& directory, Router& router);

 private:
  Task<Reply> replace(Request& request);
  Task<Result<ObjectPtr>> write(const Request& request, std::string lists);

  Context context_;
  kruise::Directory& directory_;
  Cache& sandboxes_;
  Cache& templates_;
};

}  // namespace sandbar::manager

#include "objects/kinds.h"
#include "store/cluster_state/cluster_states.h"
#include "store/kube/kube_store.h"

namespace sandbar {
namespace {

Task<Result<Object>> find_pod_at(kube::Client& client, std::string ns, PodAddress address) {
  const Key everywhere{std::move(ns), ""};
  // The API server's cache is cheap to ask, and may be behind.
  for (const bool cached : {true, false}) {
    kube::Request request{
        .target = fmt::format("{}?fieldSelector={}{}", kube::path_of(kinds::pod(), everywhere),
                              net::percent_encode("status.podIP=" + address.ip),
                              cached ? "&resourceVersion=0" : ""),
        .verb = "list",
        .resource = "pods"};
    const kube::Reply reply = co_await client.send(std::move(request));
    if (!reply.body) co_return Error{Code::kUnavailable, reply.body.error().message};
    for (const Json& pod : JsonView(*reply.body)["items"].items()) {
      if (JsonView(pod)["metadata"]["uid"].text() == address.uid) co_return Object(pod);
    }
  }
  co_return fail(Code::kUnavailable, "the pod is no longer at {}", address.ip);
}

}  // namespace

PodFinder pod_finder_of(kube::Client& client, std::string only_namespace) {
  return std::bind_front(find_pod_at, std::ref(client), std::move(only_namespace));
}

}  // namespace sandbar

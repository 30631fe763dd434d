#pragma once

#include <functional>
#include <memory>

#include "store/kube/client.h"
#include "store/store.h"

namespace sandbar::kube {

// The Store of a Kubernetes cluster. Watches recover from every fault by themselves; until one
// has listed, its watcher hears nothing and the log says why. Objects come without managedFields.
//
// Beyond Store's failures: kExhausted (throttled for too long), kUnsupported (the kind's CRD is not
// installed) and kTimeout. A write whose answer is lost is sent again until its outcome is known,
// and never takes effect twice; if that cannot be found out in time, its error says so. `client`
// must outlive the store, and the store its watches.
//
// Lists and watches that name no namespace keep to `only_namespace`, if there is one. For a kind
// that `may_be_missing`, a watch reports no objects until the CRD is installed.
std::unique_ptr<Store> open_store(Executor& executor, Client& client,
                                  std::string only_namespace = {},
                                  std::function<bool(const Kind&)> may_be_missing = {});

// "/apis/<group>/<version>/namespaces/<ns>/<plural>/<name>", less the parts that are empty.
std::string path_of(const Kind& kind, const Key& key);

}  // namespace sandbar::kube

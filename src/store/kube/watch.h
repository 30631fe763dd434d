#pragma once

#include "store/kube/collection.h"

namespace sandbar::kube {

// Lists, then follows changes, for as long as the result lasts.
Subscription start_watch(Executor& executor, Client& client, Collection collection,
                         Watcher watcher);

}  // namespace sandbar::kube

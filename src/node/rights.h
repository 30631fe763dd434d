#pragma once

#include "base/file.h"

namespace sandbar::node {

// Fails with kConflict for root's folder if this is an ordinary user, and the other way round:
// their files have other owners and marks.
Result<> check_maker_of(const Path& data_dir);

// Gives this process, which must have one thread, the rights to work on a data folder's images and
// pods. Root has them; an ordinary user enters the namespace of kernel/rootless.h, the same one as
// the pods that run. It checks the folder's maker first.
Result<> take_rights_for(const Path& data_dir);

}  // namespace sandbar::node

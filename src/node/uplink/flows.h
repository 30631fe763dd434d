#pragma once

#include "node/uplink/guest.h"

namespace sandbar::node::uplink {

// Judges a pod's first packet with its ends, and starts a flow or answers with a refusal.
void open_flow(Guest& guest, const Packet& packet);

}  // namespace sandbar::node::uplink

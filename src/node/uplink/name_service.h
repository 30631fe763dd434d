#pragma once

#include "node/uplink/guest.h"

// The name server at the router's address: it forwards the questions that a pod's rules allow.
namespace sandbar::node::uplink {

// The reply is sent from `socket`, which must outlive the guest.
void answer_datagram(Guest& guest, Ends ends, int socket, std::string_view query);
void answer_stream(Guest& guest, const Ends& ends, Fd socket);

}  // namespace sandbar::node::uplink

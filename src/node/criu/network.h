#pragma once

#include <string>

#include "base/error.h"

// What a restore does to the pod's network, in whose namespace the caller is.
namespace sandbar::node::criu {

Result<> set_link_up(const std::string& name, bool up);

// Sockets can be restored only where their address is, so the pod has its source's for a moment.
Result<> borrow_address(const std::string& ip);
Result<> return_address();

// Ends every connection that does not run over loopback: its other end knows only the source. A
// kernel without CONFIG_INET_DIAG_DESTROY leaves them to time out.
void abort_outside_connections();

}  // namespace sandbar::node::criu

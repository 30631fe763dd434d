#pragma once

// How a server reaches a container's shim. A shim outlives its server, and may be of an earlier
// release, so nothing here may change its meaning.
namespace sandbar::node::oci::shim {

// Descriptors that a shim holds, and that a server copies with pidfd_getfd().
inline constexpr int kFirstProcessFd = 100;  // runc: a pidfd of the container's first process.
inline constexpr int kMuxFd = 101;           // gVisor: the host's end of the agent's mux.
inline constexpr int kOrdersFd = 102;        // gVisor: where orders are sent.

// An order is one of these bytes, with a socket for the reply and one more descriptor. The reply is
// {"status": N, "output": "..."}, or {"error": "..."}.

// The descriptor is a file with the command as a JSON array. Hanging up kills the command.
inline constexpr char kExec = 'e';
// The descriptor is an empty folder. The sandbox stands still until the asker hangs up.
inline constexpr char kCheckpoint = 'c';

}  // namespace sandbar::node::oci::shim

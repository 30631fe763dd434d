#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/front.h"
#include "net/tls.h"

// Where `sandbar serve` listens, and what it tells an SDK of that.
namespace sandbar::cli {

struct ServeTls {
  std::string certificate_file;
  std::string key_file;
  std::string listen;  // If empty, --listen speaks TLS.
};

std::vector<Flag> tls_flags(ServeTls& tls);
// Fails as open_front() would, but before anything has been started.
Result<> check_tls(const ServeTls& tls);

struct OpenFront {
  net::TlsServer tls;
  std::vector<std::unique_ptr<net::HttpServer>> servers;
};

// Opens `front` to clients, and prints the `export` lines.
Result<std::unique_ptr<OpenFront>> open_front(net::Loop& loop, Front& front, Fd listener,
                                              const ServeTls& tls, const manager::Options& api);

}  // namespace sandbar::cli

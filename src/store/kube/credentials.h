#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/async.h"
#include "net/loop.h"
#include "store/kube/config.h"
#include "store/quiet_log.h"

namespace sandbar::kube {

// What a request is made with. A new one has another address, and so has a new `tls`.
struct Access {
  std::string token;
  std::shared_ptr<const net::TlsClient> tls;
};
using AccessPtr = std::shared_ptr<const Access>;

// Keeps a Config's credentials fresh. All requests share one renewal, and wait for it only if what
// is in hand has expired or been refused.
class Credentials {
 public:
  // Fails if the files or certificates are unusable. A plugin is not run yet.
  static Result<std::unique_ptr<Credentials>> make(net::Loop& loop, Config config);

  Task<Result<AccessPtr>> current();
  // The server's verdict. After a run of refusals, renewals grow rarer.
  void refused(const AccessPtr& used);
  void accepted() { setbacks_ = 0; }
  // For a message: "the token in /path, which expired at ...".
  [[nodiscard]] std::string describe() const;

 private:
  struct Material {
    std::string token;
    net::TlsClientOptions tls;
    std::optional<Time> expires;
  };

  Credentials(net::Loop& loop, Config config);
  static Result<Material> read_files(const Config& config);
  Task<Result<Material>> fetch();
  Task<> renew();
  Result<> adopt(const Material& material);

  net::Loop& loop_;
  Config config_;
  Material material_;
  AccessPtr access_;
  std::optional<Error> failure_;  // Of the last renewal.
  bool refused_ = false;
  int setbacks_ = 0;
  Time due_;         // For a renewal in the background.
  Time not_before_;  // For any renewal.
  QuietLog log_;
  Signal renewed_;
  TaskGroup renewal_;
};

}  // namespace sandbar::kube

#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "net/tls.h"
#include "store/cache.h"
#include "store/work_queue.h"

namespace sandbar::webhooks {

struct KeeperOptions {
  Key service;  // Both webhook configurations have its name, and the Secret has "<name>-cert".
  Duration lifetime = std::chrono::days(365);
  std::vector<const Kind*> converted;  // Their CRDs call this service for older versions.
};

// Keeps the webhooks' certificate in a Secret, renews it when a third of its life is left, and has
// the API server trust it. Every replica runs one. The bundle holds the last two certificates, and
// a new one is served only after the bundle has had time to spread, so a renewal fails no request.
class CertificateKeeper {
 public:
  // `became_ready` is called when `tls` gets its first certificate.
  CertificateKeeper(Executor& executor, Store& store, KeeperOptions options, net::TlsServer& tls,
                    Callback became_ready);

 private:
  void follow(Store& store, const Kind& kind, Key key);
  Task<Result<>> reconcile(Key key);
  Task<Result<ObjectPtr>> renew(ObjectPtr secret);
  Task<Result<>> publish(std::string bundle);
  Result<> serve(const net::TlsIdentity& identity);
  [[nodiscard]] std::string host() const;

  Executor& executor_;
  KeeperOptions options_;
  net::TlsServer& tls_;
  Callback became_ready_;
  Key secret_key_;
  net::TlsIdentity served_;
  std::optional<Time> switch_at_;
  std::list<Cache> caches_;  // The Secret's, then one for each object that holds the bundle.
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::webhooks

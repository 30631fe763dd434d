#include "controllers/webhooks/certificate_keeper.h"

#include <ranges>

#include "base/encoding.h"
#include "base/log.h"
#include "controllers/webhooks/certificate.h"
#include "objects/crd.h"

namespace sandbar::webhooks {
namespace {

constexpr Duration kLongestSpread = 10s;

std::string secret_text(const ObjectPtr& secret, std::string_view name) {
  auto text = from_base64(secret ? (*secret)["data"][name].text() : "");
  return text ? std::move(*text) : "";
}

net::TlsIdentity identity_in(const ObjectPtr& secret) {
  return {secret_text(secret, "tls.crt"), secret_text(secret, "tls.key")};
}

}  // namespace

CertificateKeeper::CertificateKeeper(Executor& executor, Store& store, KeeperOptions options,
                                     net::TlsServer& tls, Callback became_ready)
    : executor_(executor),
      options_(std::move(options)),
      tls_(tls),
      became_ready_(std::move(became_ready)),
      secret_key_{options_.service.ns, options_.service.name + "-cert"},
      queue_(executor, "webhook certificate", 1,
             std::bind_front(&CertificateKeeper::reconcile, this)) {
  follow(store, kinds::secret(), secret_key_);
  for (const std::string_view plural :
       {"mutatingwebhookconfigurations", "validatingwebhookconfigurations"}) {
    follow(store, kinds::at("admissionregistration.k8s.io", plural), {"", options_.service.name});
  }
  for (const Kind* kind : options_.converted) follow(store, crd_kind(), {"", kind->resource()});
  queue_.add(secret_key_);
  queue_.start();
}

void CertificateKeeper::follow(Store& store, const Kind& kind, Key key) {
  Cache& cache = caches_.emplace_back(
      executor_, store, kind, ListOptions{.ns = std::move(key.ns), .name = std::move(key.name)});
  listening_.push_back(
      cache.listen([this](const ObjectPtr&, const ObjectPtr&) { queue_.add(secret_key_); }));
}

std::string CertificateKeeper::host() const {
  return fmt::format("{}.{}.svc", options_.service.name, options_.service.ns);
}

Task<Result<>> CertificateKeeper::reconcile(Key /*key*/) {
  for (Cache& cache : caches_) co_await cache.wait_synced();
  ObjectPtr secret = caches_.front().find(secret_key_);
  Result<Time> expiry = expiry_of(identity_in(secret), host());
  if (!expiry || *expiry - options_.lifetime / 3 <= executor_.now()) {
    CO_TRY_ASSIGN(secret, co_await renew(secret));
    CO_TRY_ASSIGN(expiry, expiry_of(identity_in(secret), host()));
  }
  queue_.add_at(secret_key_, *expiry - options_.lifetime / 3);
  const net::TlsIdentity identity = identity_in(secret);
  const std::string bundle = secret_text(secret, "ca.crt");
  Result<> published = co_await publish(to_base64(bundle.empty() ? identity.certificate : bundle));
  // One object that refuses the bundle must not keep a new replica from serving all the others.
  if (published || (!tls_.ready() && !published.failed_with(Code::kConflict)))
    CO_TRY(serve(identity));
  co_return published;
}

Task<Result<ObjectPtr>> CertificateKeeper::renew(ObjectPtr secret) {
  CO_TRY_ASSIGN(const net::TlsIdentity identity,
                make_certificate(host(), executor_.now(), options_.lifetime));
  // What this replica serves must stay trusted, even if the Secret has been deleted or spoilt.
  const bool usable = expiry_of(identity_in(secret), host()).has_value();
  const std::string previous = usable ? identity_in(secret).certificate : served_.certificate;
  Object renewed = secret ? *secret : kinds::secret().make(secret_key_);
  place(renewed.json(), {"data"}) =
      JsonObject{{"tls.crt", to_base64(identity.certificate)},
                 {"tls.key", to_base64(identity.key)},
                 {"ca.crt", to_base64(identity.certificate + previous)}};
  Result<ObjectPtr> written;
  if (secret) {
    written = co_await caches_.front().update(std::move(renewed));
  } else {
    written = co_await caches_.front().create(std::move(renewed));
  }
  if (written.failed_with(Code::kAlreadyExists)) co_return fail(Code::kConflict, "another made it");
  if (written) log::info("made a certificate for {}", host());
  co_return written;
}

Task<Result<>> CertificateKeeper::publish(std::string bundle) {
  Result<> outcome;
  for (Cache& cache : caches_ | std::views::drop(1)) {
    if (cache.all().empty()) continue;
    const ObjectPtr holder = cache.all().begin()->second;
    Object changed = *holder;
    if (&cache.kind() == &crd_kind()) {
      convert_through(changed, options_.service);
      place(changed.json(), {"spec", "conversion", "webhook", "clientConfig", "caBundle"}) = bundle;
    } else if (changed["webhooks"].present()) {
      for (Json& hook : place_array(changed.json(), {"webhooks"})) {
        place(hook, {"clientConfig", "caBundle"}) = bundle;
      }
    }
    if (changed.json() == holder->json()) continue;
    const Result<ObjectPtr> written = co_await cache.update(std::move(changed));
    if (!written) outcome = written.error();
  }
  co_return outcome;
}

Result<> CertificateKeeper::serve(const net::TlsIdentity& identity) {
  if (identity == served_) return {};
  if (tls_.ready()) {
    if (!switch_at_) switch_at_ = executor_.now() + std::min(kLongestSpread, options_.lifetime / 6);
    if (executor_.now() < *switch_at_) {
      queue_.add_at(secret_key_, *switch_at_);
      return {};
    }
  }
  TRY(tls_.set_identity(identity));
  if (served_.key.empty()) became_ready_();
  served_ = identity;
  switch_at_.reset();
  return {};
}

}  // namespace sandbar::webhooks

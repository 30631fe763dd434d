#include "manager/object_api.h"

#include <deque>

#include "base/async.h"
#include "objects/agentsandbox.h"
#include "objects/patch.h"

namespace sandbar::manager {
namespace {

constexpr int kMostApplyAttempts = 8;

// The changes to a kind that one client has yet to be sent.
class Feed {
 public:
  Feed(Executor& executor, Store& store, KindVersion version, ListOptions options)
      : version_(version), options_(std::move(options)), grew_(executor) {
    Watcher watcher;
    watcher.replaced = [this](const Listing& listing) {
      for (const ObjectPtr& object : listing.items) add("ADDED", object);
      allowance_ = unsent_.size() + ObjectApi::kMostUnsentEvents;
    };
    watcher.written = std::bind_front(&Feed::add, this, "MODIFIED");
    watcher.removed = std::bind_front(&Feed::add, this, "DELETED");
    watching_ = store.watch(*version.kind, {}, std::move(watcher));
  }

  // One line of JSON for each event, until the client goes or falls behind.
  Task<Result<>> send_to(net::Exchange& exchange) {
    for (;;) {
      while (unsent_.empty() && !overflowed_) co_await grew_.wait();
      if (unsent_.empty()) break;
      const auto [type, object] = unsent_.front();
      unsent_.pop_front();
      CO_TRY_ASSIGN(const Object shown, version_.show(*object));
      const std::string line =
          fmt::format("{{\"type\":\"{}\",\"object\":{}}}\n", type, to_json(shown.json()));
      CO_TRY(co_await exchange.write(line));
    }
    CO_TRY(co_await exchange.write(
        "{\"type\":\"ERROR\",\"message\":\"the watch fell too far behind\"}\n"));
    co_return co_await exchange.finish();
  }

 private:
  void add(std::string_view type, const ObjectPtr& object) {
    if (overflowed_ || !options_.selects(*object)) return;
    unsent_.emplace_back(type, object);
    overflowed_ = unsent_.size() > allowance_;
    grew_.notify();
  }

  KindVersion version_;
  ListOptions options_;
  std::deque<std::pair<std::string_view, ObjectPtr>> unsent_;
  size_t allowance_ = SIZE_MAX;
  bool overflowed_ = false;
  Signal grew_;
  Subscription watching_;
};

Task<Result<>> until_disconnected(net::Exchange& exchange) {
  co_await exchange.disconnected();
  co_return Result<>();
}

Json report_of(std::string_view outcome, const Object& written) {
  JsonObject report{{"outcome", outcome}};
  const std::string_view lost = written.annotation(agentsandbox::kNoEffectAnnotation);
  if (!lost.empty()) report["warning"] = lost;
  return report;
}

Key key_in(const Request& request) { return {request.arguments.at(1), request.arguments.at(2)}; }

}  // namespace

ObjectApi::ObjectApi(Executor& executor, Store& store, Router& router)
    : executor_(executor), store_(store) {
  using std::bind_front;
  const std::string root = "/sandbar/v1/objects";
  router.add({"POST", root, Access::kAdmin, bind_front(&ObjectApi::apply, this)});
  router.add({"GET", root + "/*", Access::kAdmin, bind_front(&ObjectApi::list, this)});
  router.add({"GET", root + "/*/*/*", Access::kAdmin, bind_front(&ObjectApi::get, this)});
  router.add({"DELETE", root + "/*/*/*", Access::kAdmin, bind_front(&ObjectApi::remove, this)});
}

Task<Reply> ObjectApi::apply(Request& request) {
  Object wanted(std::move(request.body));
  CO_TRY_ASSIGN(const KindVersion version, KindVersion::of(wanted));
  const Kind* kind = version.kind;
  if (wanted.name().empty()) {
    co_return fail(Code::kInvalid, "{}: metadata.name is required, as text", kind->name);
  }
  if (!wanted.metadata()["namespace"].present()) {
    place(wanted.json(), {"metadata", "namespace"}) = request.principal.team;
  }
  // What `get -o yaml` adds, so that its output can be edited and applied.
  if (kind->has_status) erase(wanted.json(), {"status"});
  for (const std::string_view field : {"uid", "generation", "creationTimestamp", "managedFields"}) {
    erase(wanted.json(), {"metadata", field});
  }
  erase(wanted.json(), {"metadata", "annotations", kLastAppliedAnnotation});

  // A version in the manifest is its author's precondition. Any other conflict is only a race.
  const bool pinned = wanted.metadata()["resourceVersion"].present();
  for (int attempt = 1;; ++attempt) {
    const auto outcome = co_await apply_once(version, wanted);
    if (outcome) co_return net::json_response(200, *outcome);
    const bool raced =
        outcome.failed_with(Code::kConflict) || outcome.failed_with(Code::kAlreadyExists);
    if (!raced || pinned || attempt == kMostApplyAttempts) co_return outcome.error();
  }
}

// The merge is done in the manifest's version, as an API server does it.
Task<Result<Json>> ObjectApi::apply_once(KindVersion version, const Object& wanted) {
  const Kind& kind = *version.kind;
  Json record = wanted.json();
  erase(record, {"metadata", "resourceVersion"});
  Object recorded = wanted;
  const JsonView annotations = wanted.metadata()["annotations"];
  if (annotations.present() && !annotations.json().is_object()) {
    co_return fail(Code::kInvalid, "metadata.annotations: must be of type object");
  }
  recorded.set_annotation(kLastAppliedAnnotation, to_canonical_json(record));

  const auto stored = co_await store_.get(kind, wanted.key());
  if (stored.failed_with(Code::kNotFound)) {
    erase(recorded.json(), {"metadata", "resourceVersion"});
    CO_TRY(as_refusal(to_stored_version(kind, recorded), wanted));
    CO_TRY_ASSIGN(const ObjectPtr created, co_await store_.create(kind, std::move(recorded)));
    co_return report_of("created", *created);
  }
  CO_TRY(stored);
  const Object& present = **stored;
  const auto previous = parse_json(present.annotation(kLastAppliedAnnotation));
  // Without this, labels that leave the manifest would take everyone else's with them.
  if (!wanted.metadata()["labels"].present() && present.metadata()["labels"].present()) {
    place(recorded.json(), {"metadata", "labels"}) = JsonObject();
  }
  CO_TRY_ASSIGN(Object merged, version.show(present));
  merge_patch(merged.json(), patch_toward(previous ? *previous : Json(), recorded.json()));
  CO_TRY(as_refusal(to_stored_version(kind, merged), wanted));
  CO_TRY_ASSIGN(const ObjectPtr written, co_await store_.update(kind, std::move(merged)));
  co_return report_of(written->version() == present.version() ? "unchanged" : "configured",
                      *written);
}

Task<Reply> ObjectApi::list(Request& request) {
  CO_TRY_ASSIGN(const KindVersion version, KindVersion::named(request.arguments.at(0)));
  ListOptions options{.ns = request.head().parameter("namespace").value_or("")};
  CO_TRY_ASSIGN(options.labels,
                Selector::parse(request.head().parameter("labelSelector").value_or("")));
  if (request.head().parameter("watch") == "true") {
    co_return co_await watch(request, version, std::move(options));
  }
  CO_TRY_ASSIGN(const Listing listing, co_await store_.list(*version.kind, std::move(options)));
  JsonArray items;
  for (const ObjectPtr& object : listing.items) {
    CO_TRY_ASSIGN(Object shown, version.show(*object));
    items.push_back(std::move(shown.json()));
  }
  Json reply = JsonObject{{"apiVersion", "v1"}, {"kind", "List"}};
  place(reply, {"items"}) = std::move(items);
  co_return net::json_response(200, reply);
}

Task<Reply> ObjectApi::watch(Request& request, KindVersion version, ListOptions options) {
  Feed feed(executor_, store_, version, std::move(options));
  net::Headers headers;
  headers.set("Content-Type", "application/x-ndjson");
  if (co_await request.exchange.start(200, std::move(headers), std::nullopt)) {
    std::ignore = co_await first_of(executor_, feed.send_to(request.exchange),
                                    until_disconnected(request.exchange));
  }
  co_return net::Response{.status = 0};
}

Task<Reply> ObjectApi::get(Request& request) {
  CO_TRY_ASSIGN(const KindVersion version, KindVersion::named(request.arguments.at(0)));
  CO_TRY_ASSIGN(const ObjectPtr object, co_await store_.get(*version.kind, key_in(request)));
  CO_TRY_ASSIGN(const Object shown, version.show(*object));
  co_return net::json_response(200, shown.json());
}

Task<Reply> ObjectApi::remove(Request& request) {
  CO_TRY_ASSIGN(const KindVersion version, KindVersion::named(request.arguments.at(0)));
  const DeleteOptions unconditional;
  CO_TRY(co_await store_.remove(*version.kind, key_in(request), unconditional));
  co_return net::Response{.status = 204};
}

}  // namespace sandbar::manager

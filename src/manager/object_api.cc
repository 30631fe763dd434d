#include "manager/object_api.h"

#include <deque>

#include "base/async.h"
#include "manager/list_reply.h"
#include "objects/agentsandbox.h"
#include "objects/patch.h"

namespace sandbar::manager {
namespace {

constexpr int kMostApplyAttempts = 8;

// About what a value takes in memory.
size_t footprint_of(JsonView value) {
  size_t bytes = sizeof(Json) + value.text().size();
  for (const auto& [name, field] : value.fields()) bytes += name.size() + footprint_of(field);
  for (const Json& item : value.items()) bytes += footprint_of(item);
  return bytes;
}

// The changes to a kind that one client has yet to be sent.
class Feed {
 public:
  Feed(Executor& executor, Store& store, KindVersion version, ListOptions options)
      : version_(version), options_(std::move(options)), grew_(executor) {
    Watcher watcher;
    watcher.replaced = [this](const Listing& listing) {
      for (const ObjectPtr& object : listing.items) add("ADDED", object);
      listed_ = true;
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
      CO_TRY_ASSIGN(const std::string line, take_line());
      CO_TRY(co_await exchange.write(line));
    }
    CO_TRY(co_await exchange.write(
        "{\"type\":\"ERROR\",\"message\":\"the watch fell too far behind\"}\n"));
    co_return co_await exchange.finish();
  }

 private:
  struct Event {
    std::string_view type;
    ObjectPtr object;
    size_t bytes = 0;  // None for one of the first listing, which is not the client's lag.
  };

  void add(std::string_view type, const ObjectPtr& object) {
    if (overflowed_ || !options_.selects(*object)) return;
    unsent_.push_back({type, object, listed_ ? footprint_of(object->json()) : 0});
    lag_events_ += listed_ ? 1 : 0;
    lag_bytes_ += unsent_.back().bytes;
    overflowed_ =
        lag_events_ > ObjectApi::kMostUnsentEvents || lag_bytes_ > ObjectApi::kMostUnsentBytes;
    if (overflowed_) unsent_.clear();  // Its client must begin anew, and may never read.
    grew_.notify();
  }

  Result<std::string> take_line() {
    const Event event = std::move(unsent_.front());
    unsent_.pop_front();
    lag_events_ -= event.bytes > 0 ? 1 : 0;
    lag_bytes_ -= event.bytes;
    TRY_ASSIGN(const Object shown, version_.show(*event.object));
    return fmt::format("{{\"type\":\"{}\",\"object\":{}}}\n", event.type, to_json(shown.json()));
  }

  KindVersion version_;
  ListOptions options_;
  std::deque<Event> unsent_;
  size_t lag_events_ = 0;
  size_t lag_bytes_ = 0;
  bool listed_ = false;
  bool overflowed_ = false;
  Signal grew_;
  Subscription watching_;
};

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
  request.subjects.push_back(fmt::format("{}/{}", kind->resource(), wanted.key().to_string()));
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
  ListReply reply(executor_, request.exchange, {}, R"({"apiVersion":"v1","kind":"List","items":[)");
  for (const ObjectPtr& object : listing.items) {
    CO_TRY_ASSIGN(const Object shown, version.show(*object));
    CO_TRY(co_await reply.add(shown.json()));
  }
  co_return co_await reply.end("]}");
}

Task<Reply> ObjectApi::watch(Request& request, KindVersion version, ListOptions options) {
  CO_TRY_ASSIGN(const Subscription counted, watches_.enter(""));
  Feed feed(executor_, store_, version, std::move(options));
  net::Headers headers;
  headers.set("Content-Type", "application/x-ndjson");
  if (co_await request.exchange.start(200, std::move(headers), std::nullopt)) {
    std::ignore =
        co_await first_of(executor_, feed.send_to(request.exchange), until_client_leaves(request));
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

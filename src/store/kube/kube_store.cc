#include "store/kube/kube_store.h"

#include "base/async.h"
#include "objects/patch.h"
#include "store/kube/answers.h"
#include "store/kube/watch.h"
#include "store/work_queue.h"

namespace sandbar::kube {
namespace {

constexpr size_t kNameSuffixLength = 5;
constexpr int kMostNamesTried = 8;

// Whether the object, as it is now, shows a write.
using ShowsWrite = std::function<bool(const Object&)>;

// An empty name would address the whole collection.
Result<> check_key(const Kind& kind, const Key& key) {
  if (is_path_segment(key.name) && (!kind.namespaced || is_path_segment(key.ns))) return {};
  return fail(Code::kNotFound, "{} {} not found", kind.resource(), quote(key.to_string()));
}

Result<> check_whole(const Kind& kind, const Request& request) {
  if (request.body.find(kTooDeep) == std::string::npos) return {};
  return fail(Code::kInvalid, "cannot write {} with a value nested deeper than {} levels",
              kind.resource(), kMaxJsonDepth);
}

// Whoever makes such an object waits for its status.
bool answers_by_status(const Kind& kind) {
  return kind.plural == "sandboxclaims" || kind.plural == "batchsandboxes";
}

bool shows_create(const Object& found, Object sent, bool generated) {
  erase(sent.json(), {"status"});
  // Under a name of our own making, defaults and rewritten quantities need not be told apart.
  return generated ? covers(found.metadata(), sent.metadata()) : covers(found.json(), sent.json());
}

bool shows_update(const Object& found, const Object& sent) {
  for (const std::string_view field : {"labels", "annotations", "ownerReferences", "finalizers"}) {
    const JsonView want = sent.metadata()[field];
    const JsonView have = found.metadata()[field];
    if (!covers(have, want) || !covers(want, have)) return false;
  }
  return found.uid() == sent.uid() &&
         std::ranges::all_of(sent.json().as_object(), [&found](const auto& field) {
           return field.key() == "metadata" || field.key() == "status" ||
                  found[field.key()].json() == field.value();
         });
}

bool shows_patch(const Object& found, Json patch) {
  erase(patch, {"metadata", "resourceVersion"});
  Json patched = found.json();
  merge_patch(patched, patch);
  return patched == found.json();
}

class KubeStore final : public Store {
 public:
  KubeStore(Executor& executor, Client& client, std::string only_namespace,
            std::function<bool(const Kind&)> may_be_missing)
      : executor_(executor),
        client_(client),
        only_namespace_(std::move(only_namespace)),
        may_be_missing_(std::move(may_be_missing)),
        manager_query_("?fieldManager=" +
                       net::percent_encode(cut(client.options().user_agent, '/').first)) {}

  [[nodiscard]] std::string_view only_namespace() const override { return only_namespace_; }

  Task<Result<ObjectPtr>> get(const Kind& kind, Key key) override {
    CO_TRY(check_key(kind, key));
    Reply reply = co_await client_.send(request_for("GET", "get", kind, key));
    CO_TRY(reply.body);
    co_return to_object(kind, std::move(*reply.body));
  }

  Task<Result<Listing>> list(const Kind& kind, ListOptions options) override {
    const Collection collection = collection_of(kind, std::move(options));
    co_return co_await collection.list(client_);
  }

  Subscription watch(const Kind& kind, ListOptions options, Watcher watcher) override {
    return start_watch(executor_, client_, collection_of(kind, std::move(options)),
                       std::move(watcher));
  }

  // The name is chosen here, so that a create whose answer is lost can be sent again.
  Task<Result<ObjectPtr>> create(const Kind& kind, Object object) override {
    if (kind.namespaced && !is_path_segment(object.ns())) {
      co_return fail(Code::kInvalid, "metadata.namespace {} is not a name", quote(object.ns()));
    }
    for (const std::string_view field : {"resourceVersion", "uid", "creationTimestamp"}) {
      erase(object.json(), {"metadata", field});
    }
    const std::string prefix = object.metadata()["generateName"].string();
    const bool generated = object.name().empty() && !prefix.empty();
    const ShowsWrite shows = [&](const Object& found) {
      return shows_create(found, object, generated);
    };
    const Key collection{std::string(object.ns()), ""};
    for (int names = 1;; ++names) {
      if (generated) {
        place(object.json(), {"metadata", "name"}) =
            prefix.substr(0, 63 - kNameSuffixLength) + random_name(executor_, kNameSuffixLength);
      }
      Request request = write_request("POST", "create", kind, collection, object.json());
      if (!object.metadata()["ownerReferences"].items().empty()) yield(request);
      CO_TRY(check_whole(kind, request));
      Result<ObjectPtr> made = co_await write(kind, object.key(), std::move(request), shows);
      if (!generated || !made.failed_with(Code::kAlreadyExists) || names == kMostNamesTried) {
        co_return made;
      }
    }
  }

  // A server that is sent no managedFields keeps those it has.
  Task<Result<ObjectPtr>> update(const Kind& kind, Object object) override {
    CO_TRY(check_update(kind, object));
    Request request = write_request("PUT", "update", kind, object.key(), object.json());
    CO_TRY(check_whole(kind, request));
    const ShowsWrite shows = [&](const Object& found) { return shows_update(found, object); };
    co_return co_await write(kind, object.key(), std::move(request), shows);
  }

  Task<Result<ObjectPtr>> update_status(const Kind& kind, Object object) override {
    if (!kind.has_status) co_return fail(Code::kNotFound, "{} have no status", kind.resource());
    CO_TRY(check_update(kind, object));
    Request request = write_request("PUT", "update", kind, object.key(), object.json(), "/status");
    if (!answers_by_status(kind)) yield(request);
    const ShowsWrite shows = [&](const Object& found) {
      return found.uid() == object.uid() && found.status().json() == object.status().json();
    };
    co_return co_await write(kind, object.key(), std::move(request), shows);
  }

  Task<Result<ObjectPtr>> patch(const Kind& kind, Key key, Json patch) override {
    CO_TRY(check_key(kind, key));
    Request request = write_request("PATCH", "patch", kind, key, patch);
    request.headers.set("Content-Type", "application/merge-patch+json");
    CO_TRY(check_whole(kind, request));
    const ShowsWrite shows = [&](const Object& found) { return shows_patch(found, patch); };
    co_return co_await write(kind, key, std::move(request), shows);
  }

  Task<Result<>> remove(const Kind& kind, Key key, DeleteOptions options) override {
    CO_TRY(check_key(kind, key));
    Json body = JsonObject();
    // To say "Background" would undo a user's earlier --cascade=orphan.
    if (options.foreground) place(body, {"propagationPolicy"}) = "Foreground";
    if (!options.uid.empty()) place(body, {"preconditions", "uid"}) = options.uid;
    if (options.version != 0) {
      place(body, {"preconditions", "resourceVersion"}) = std::to_string(options.version);
    }
    if (options.grace_seconds) place(body, {"gracePeriodSeconds"}) = *options.grace_seconds;
    Request request = request_for("DELETE", "delete", kind, key);
    request.body = to_json(body);
    yield(request);
    // Without a precondition, a second try could remove a later object of that name.
    const bool repeatable = !options.uid.empty() || options.version != 0;
    const Reply reply = co_await insist(std::move(request), repeatable);
    if (reply.body || (reply.in_doubt && reply.body.failed_with(Code::kNotFound))) co_return {};
    co_return reply.body.error();
  }

 private:
  [[nodiscard]] Collection collection_of(const Kind& kind, ListOptions options) const {
    if (options.ns.empty()) options.ns = only_namespace_;
    return {&kind, std::move(options), may_be_missing_ && may_be_missing_(kind)};
  }

  static Request request_for(std::string method, std::string verb, const Kind& kind,
                             const Key& key) {
    Priority priority = Priority::kNormal;
    if (kind.plural == "leases") priority = Priority::kUrgent;
    if (kind.plural == "events") priority = Priority::kBackground;
    return {.method = std::move(method),
            .target = path_of(kind, key),
            .priority = priority,
            .verb = std::move(verb),
            .resource = kind.resource()};
  }

  [[nodiscard]] Request write_request(std::string method, std::string verb, const Kind& kind,
                                      const Key& key, const Json& body,
                                      std::string_view subresource = "") const {
    Request request = request_for(std::move(method), std::move(verb), kind, key);
    request.target.append(subresource).append(manager_query_);
    request.resource += subresource;
    request.body = to_json(body);
    return request;
  }

  static void yield(Request& request) {
    if (request.priority == Priority::kNormal) request.priority = Priority::kBackground;
  }

  // Some of Kubernetes' own kinds would take it as an unconditional write.
  static Result<> check_update(const Kind& kind, const Object& object) {
    if (object.version() != 0) return check_key(kind, object.key());
    return fail(Code::kInvalid, "metadata.resourceVersion is required for an update");
  }

  // Sends a write that cannot take effect twice until the server gives a verdict, or time runs out.
  // The reply is in doubt if any attempt was.
  Task<Reply> insist(Request request, bool repeatable) {
    Reply reply = co_await client_.send(request);
    if (!reply.in_doubt || !repeatable) co_return reply;
    const Time limit = executor_.now() + client_.options().settle_time;
    for (int failures = 1; !reply.body && !is_verdict(reply) && executor_.now() < limit;
         ++failures) {
      co_await sleep_for(executor_, backoff(executor_, std::min(2 * failures, 8)));
      reply = co_await client_.send(request);
    }
    reply.in_doubt = true;
    co_return reply;
  }

  static bool is_verdict(const Reply& reply) {
    return reply.status >= 400 && reply.status < 500 && reply.status != 429;
  }

  Task<Result<ObjectPtr>> write(const Kind& kind, Key key, Request request,
                                const ShowsWrite& shows) {
    const std::string verb = request.verb;
    Reply reply = co_await insist(std::move(request), true);
    if (reply.body) co_return to_object(kind, std::move(*reply.body));
    if (!reply.in_doubt) co_return reply.body.error();
    if (is_verdict(reply)) {
      // What stood in the way of the last attempt may be the first.
      const Result<ObjectPtr> found = co_await get(kind, key);
      if (found && shows(**found)) co_return found;
      if (found.failed_with(Code::kNotFound) && reply.status != 409) co_return reply.body.error();
    }
    // Never a conflict, which would promise that the write did not happen.
    co_return fail(reply.body.failed_with(Code::kTimeout) ? Code::kTimeout : Code::kUnavailable,
                   "{} {} {} may have taken effect: {}", verb, kind.resource(), quote(key.name),
                   reply.body.error().message);
  }

  Executor& executor_;
  Client& client_;
  std::string only_namespace_;
  std::function<bool(const Kind&)> may_be_missing_;
  std::string manager_query_;
};

}  // namespace

std::unique_ptr<Store> open_store(Executor& executor, Client& client, std::string only_namespace,
                                  std::function<bool(const Kind&)> may_be_missing) {
  return std::make_unique<KubeStore>(executor, client, std::move(only_namespace),
                                     std::move(may_be_missing));
}

}  // namespace sandbar::kube

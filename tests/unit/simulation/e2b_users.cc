#include "objects/kruise.h"
#include "simulation/processes.h"
#include "simulation/tenancies.h"
#include "simulation/users.h"

namespace sandbar::simulation {
namespace {

constexpr int kQuota = 3;
constexpr int kMostTries = 4;

// They draw on the sets of kruise_users(), as the admin or with a key that has a quota.
class E2bUsers final : public Users {
 public:
  E2bUsers(Stage& stage, Processes& processes, Tenancies& tenancies)
      : stage_(stage), processes_(processes), tenancies_(tenancies) {
    stage.observe(kinds::sandbox(), [this](const ObjectPtr& before, const ObjectPtr& after) {
      if (before && stage_.was_lost(before->status()["podInfo"]["podUID"].text())) {
        lost_.insert(kruise::id_of(*before));
      }
      if (after && after->annotation(kruise::kOwnerAnnotation) == key_id_) check_quota();
    });
    stage.create(kinds::at("", "namespaces"), "default", "");
    const net::Response made = stage.executor.finish(
        ask("POST", "/api-keys", std::string(kAdminKey),
            fmt::format("{{name: k, teamName: default, quota: {{limits: "
                        "[{{dimension: sandbox.count, scope: all, limit: {}}}]}}}}",
                        kQuota)));
    if (made.status != 201) throw std::runtime_error("make a key: " + made.body);
    const Json key = json(made.body);
    key_ = JsonView(key)["key"].text();
    key_id_ = JsonView(key)["id"].text();
  }

  void act() override {
    Dice& dice = stage_.dice;
    if (ids_.empty() || dice.below(5) < 3) {
      for (int left = 1 + dice.below(3); left > 0; --left) calls_.spawn(create());
    } else {
      calls_.spawn(kill(dice.pick(ids_)));
    }
  }

  void check_settled() override {
    stage_.require(calls_.size() == 0, kUnserved, "an E2B call has no answer");
    for (const std::string& id : ids_) {
      if (!find(id)) continue;
      const bool runs = find(id)->status()["phase"].text() == "Running";
      const net::Response shown =
          stage_.executor.finish(ask("GET", "/sandboxes/" + id, std::string(kAdminKey)));
      stage_.require(!runs || shown.status == 200, "the API denies a sandbox that runs", id);
    }
  }

  void leave() override {
    for (const std::string& id : std::set(ids_)) calls_.spawn(kill(id));
  }

 private:
  // Tries again after a failure that is not the caller's, as the SDKs' users do.
  Task<net::Response> ask(std::string method, std::string target, std::string key,
                          std::string body = "{}", std::string idempotency_key = "") {
    net::RequestHead head{.method = std::move(method), .target = std::move(target)};
    head.headers.set("X-API-Key", key);
    if (!idempotency_key.empty()) head.headers.set("Idempotency-Key", idempotency_key);
    for (int tries = 1;; ++tries) {
      net::Response response = co_await processes_.call(head, body);
      const bool is_final = response.status > 0 && response.status < 500 && response.status != 409;
      if (is_final || tries == kMostTries) co_return response;
      co_await sleep_for(stage_.executor, stage_.dice.up_to(1s));
    }
  }

  Task<> create() {
    Dice& dice = stage_.dice;
    const std::string key = dice.one_in(2) ? key_ : std::string(kAdminKey);
    const std::string_view source = dice.one_in(2) ? "plain" : "recycled";
    const int seconds = dice.one_in(4) ? 10 : 3600;
    const std::string once = dice.one_in(2) ? std::to_string(++last_request_) : "";
    const std::string body = fmt::format("{{templateID: {}, timeout: {}}}", source, seconds);
    const net::Response response = co_await ask("POST", "/v2/sandboxes", key, body, once);
    if (response.status == 429) stage_.count("work: creates refused by a quota");
    if (response.status != 201) co_return;
    stage_.count("work: E2B sandboxes");
    const Json made = json(response.body);
    const std::string id = JsonView(made)["sandboxID"].string();
    const ObjectPtr sandbox = find(id);
    stage_.require(sandbox || seconds < 3600 || lost_.contains(id), kTakenAway, id);
    if (!sandbox || seconds < 3600) co_return;
    tenancies_.begin(*sandbox, JsonView(made)["envdAccessToken"].text());
    ids_.insert(id);
  }

  Task<> kill(std::string id) {
    ids_.erase(id);
    if (const ObjectPtr sandbox = find(id)) tenancies_.end(*sandbox);
    const net::Response response =
        co_await ask("DELETE", "/sandboxes/" + id, std::string(kAdminKey));
    const ObjectPtr sandbox = find(id);
    stage_.require(response.status != 204 || !sandbox || !is_alive(*sandbox),
                   "a sandbox outlives its kill", id);
  }

  [[nodiscard]] ObjectPtr find(std::string_view id) const {
    for (const ObjectPtr& sandbox : stage_.all(kinds::sandbox())) {
      if (kruise::id_of(*sandbox) == id) return sandbox;
    }
    return nullptr;
  }

  [[nodiscard]] bool is_alive(const Object& sandbox) const {
    return kruise::state_of(sandbox, stage_.executor.now()) != kruise::State::kDead;
  }

  void check_quota() {
    const auto counts = [this](const ObjectPtr& sandbox) {
      return sandbox->annotation(kruise::kOwnerAnnotation) == key_id_ && is_alive(*sandbox);
    };
    stage_.require(std::ranges::count_if(stage_.all(kinds::sandbox()), counts) <= kQuota,
                   "a quota is exceeded", key_id_);
  }

  Stage& stage_;
  Processes& processes_;
  Tenancies& tenancies_;
  std::string key_;
  std::string key_id_ = "none";
  int last_request_ = 0;
  std::set<std::string> ids_;
  std::set<std::string> lost_;  // With their pods.
  TaskGroup calls_;
};

}  // namespace

std::unique_ptr<Users> e2b_users(Stage& stage, Processes& processes, Tenancies& tenancies) {
  return std::make_unique<E2bUsers>(stage, processes, tenancies);
}

}  // namespace sandbar::simulation

#include "simulation/processes.h"

#include "cli/front.h"
#include "controllers/dialect.h"
#include "controllers/kruise/controllers.h"
#include "simulation/flaky_store.h"
#include "support/plain_exchange.h"

namespace sandbar::simulation {
namespace {

constexpr Duration kLongestRestart = 2s;

using Answer = std::shared_ptr<Slot<net::Response>>;

Task<> serve_one(cli::Front& front, net::RequestHead head, std::string body, Answer answer) {
  PlainExchange exchange(std::move(head), std::move(body));
  const Subscription even_on_a_crash([&] { answer->set(exchange.response); });
  co_await front.serve(exchange);
}

}  // namespace

struct Processes::Process {
  Process(Stage& stage, std::string name, bool is_manager, Callback crash)
      : line(stage, std::move(name), std::move(crash)),
        caches(stage.executor, line),
        connections(stage.executor),
        context{stage.executor, caches, stage.node, connections, vault, events, settings} {
    if (is_manager) {
      front.emplace(context, cli::FrontOptions{.serves_dashboard = false,
                                               .replicated = true,
                                               .api = {.admin_key = std::string(kAdminKey)}});
    } else {
      dialects.push_back(std::make_unique<kruise::Controllers>(context));
      dialects.push_back(opensandbox::make_dialect(context));
      dialects.push_back(agentsandbox::make_dialect(context));
    }
    starting.spawn(start());
  }

  Task<> start() {
    co_await caches.wait_synced();
    if (front) front->start();
    for (const auto& dialect : dialects) dialect->start();
  }

  FlakyStore line;
  Caches caches;
  net::ConnectionPool connections;
  Vault vault{"key"};
  LoggedEvents events;
  Settings settings;
  Context context;
  std::optional<cli::Front> front;
  std::vector<std::unique_ptr<Dialect>> dialects;
  TaskGroup starting;
  TaskGroup requests;
};

Processes::Processes(Stage& stage) : stage_(stage), seats_(kManagers + stage.leaders) {
  for (size_t seat = 0; seat < seats_.size(); ++seat) start(seat);
}

Processes::~Processes() = default;

void Processes::start(size_t seat) {
  const bool is_manager = seat < kManagers;
  const auto crash = [this, seat] {
    seats_[seat].process.reset();
    seats_[seat].restart = stage_.executor.call_after(stage_.dice.up_to(kLongestRestart),
                                                      [this, seat] { start(seat); });
  };
  const std::string name = fmt::format("{} {}", is_manager ? "manager" : "leader", seat);
  stage_.trace(name + " starts");
  seats_[seat].process = std::make_unique<Process>(stage_, name, is_manager, crash);
}

void Processes::keep_one_leader() { seats_.resize(kManagers + 1); }

Task<net::Response> Processes::call(net::RequestHead head, std::string body) {
  Process* manager = seats_[stage_.dice.below(kManagers)].process.get();
  if (manager == nullptr) co_return net::Response{.status = 0};
  const std::string asked = fmt::format("{} {}", head.method, head.target);
  stage_.trace(asked);
  head.headers.set("Host", "api.test");
  const auto answer = std::make_shared<Slot<net::Response>>(stage_.executor);
  manager->requests.spawn(serve_one(*manager->front, std::move(head), to_json(yaml(body)), answer));
  net::Response response = co_await answer->take();
  stage_.trace(fmt::format("{} gets {} {}", asked, response.status, response.body));
  co_return response;
}

}  // namespace sandbar::simulation

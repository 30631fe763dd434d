#pragma once

#include <deque>

#include "cli/front.h"
#include "objects/kruise.h"
#include "support/plain_exchange.h"
#include "support/remote_store.h"
#include "support/world.h"

namespace sandbar::cli {

// Managers and gateways, each with its own caches and its own line to the store, beside the World's
// controllers.
class Fronts : public World {
 protected:
  using Fields = std::vector<net::Headers::Field>;

  struct Process {
    Process(Fronts& test, const FrontOptions& options)
        : line(test.executor, *test.store, ++test.seed),
          caches(test.executor, line),
          front({test.executor, caches, test.node, test.connections, test.vault, test.events,
                 test.settings},
                options) {}
    void stall() { line.stalled.insert(&kinds::sandbox()); }

    RemoteStore line;
    Caches caches;
    Front front;
    TaskGroup requests;
  };
  using ProcessPtr = std::unique_ptr<Process>;

  static FrontOptions usual() {
    return {.dialects = {"kruise"}, .replicated = true, .api = {.admin_key = "key"}};
  }
  ProcessPtr start(const FrontOptions& options = usual()) {
    auto process = std::make_unique<Process>(*this, options);
    executor.run_for(0s);
    process->front.start();
    return process;
  }
  ProcessPtr start_gateway() {
    FrontOptions options = usual();
    options.serves_api = false;
    return start(options);
  }

  // Begins a request, and leaves it to the clock to finish. `body` is YAML.
  const net::Response& begin(const ProcessPtr& process, std::string method, std::string target,
                             std::string_view body = "{}", const Fields& fields = {}) {
    net::RequestHead head{.method = std::move(method), .target = std::move(target)};
    head.headers.set("X-API-Key", "key");
    head.headers.set("Host", "api.test");
    for (const auto& [name, value] : fields) head.headers.set(name, value);
    PlainExchange& exchange = exchanges.emplace_back(std::move(head), to_json(yaml(body)));
    process->requests.spawn(process->front.serve(exchange));
    return exchange.response;
  }
  const net::Response& call(const ProcessPtr& process, std::string method, std::string target,
                            std::string_view body = "{}", const Fields& fields = {}) {
    const net::Response& response =
        begin(process, std::move(method), std::move(target), body, fields);
    executor.run_for(0s);
    for (int tick = 0; tick < 60'000 && response.status == 0; ++tick) executor.run_for(1ms);
    return response;
  }
  const net::Response& make(const ProcessPtr& process, const Fields& fields = {}) {
    return call(process, "POST", "/v2/sandboxes", "templateID: pool", fields);
  }
  // 204 if the request reached the sandbox.
  int reach(const ProcessPtr& process, std::string_view id) {
    return call(process, "GET", fmt::format("/kruise/{}/80/", id)).status;
  }

  static std::string field(const net::Response& response, std::string_view name) {
    const Json body = json(response.body);
    return JsonView(body)[name].string();
  }
  static std::string id_in(const net::Response& response) {
    EXPECT_EQ(response.status, 201) << response.body;
    return field(response, "sandboxID");
  }

  unsigned seed = 0;
  std::deque<PlainExchange> exchanges;
};

}  // namespace sandbar::cli

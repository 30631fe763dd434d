#pragma once

#include <deque>

#include "net/certificates.h"
#include "net/http_server.h"
#include "store/driver.h"
#include "store/kube/kube_store.h"
#include "support/manifests.h"

namespace sandbar::kube {

// A store over TLS to a server on loopback, which plays the next step of `script` for each request.
// When the script has run out, it stays silent.
class ScriptedServer : public testing::Test, public LoopDriver {
 protected:
  struct Step {
    int status = 200;  // 0 breaks the connection, and -1 never answers.
    std::string body;  // "=" is the last body received, at version 9.
    std::vector<net::Headers::Field> headers;
    bool stays_open = false;
  };
  struct Received {
    net::RequestHead head;
    Object body;
    Time when;
  };

  ScriptedServer() {
    tls.set_identity(net::TestCertificate("IP:127.0.0.1,DNS:api.test", &authority).identity())
        .value();
    config.tls.authorities = authority.pem();
    config.server.address = {"127.0.0.1", 0};
    start_server();
  }

  void start_server() {
    Fd listener = net::listen(config.server.address).value();
    config.server.address = net::local_address(listener.get()).value();
    const auto wrap = [this](net::Stream& inner) {
      ++connections;
      return tls.accept(inner);
    };
    server = net::HttpServer::start(loop, std::move(listener),
                                    std::bind_front(&ScriptedServer::play, this), {}, wrap)
                 .value();
  }
  // Made at first use, from `config` and `options`.
  Store& store() {
    if (!client) client = Client::make(loop, config, options).value();
    if (!store_)
      store_ = open_store(loop, *client, "", [this](const Kind&) { return may_be_missing; });
    return *store_;
  }
  Result<ObjectPtr> get() { return run(store().get(maps, {"default", "a"})); }

  [[nodiscard]] Object map(std::string name, int version) const {
    return with(maps.make({"default", std::move(name)}),
                fmt::format("metadata: {{resourceVersion: '{}', uid: u}}", version));
  }
  [[nodiscard]] Step found(std::string_view more = "{}") const {
    return {200, to_json(with(map("a", 5), more).json())};
  }
  static Step refusal(int status, std::string_view reason, std::string_view message = "no") {
    return {status, to_json(JsonObject{{"kind", "Status"},
                                       {"reason", reason},
                                       {"message", message},
                                       {"details", JsonObject{{"name", "a"}}}})};
  }
  // "GET PUT ".
  [[nodiscard]] std::string methods() const {
    std::string text;
    for (const Received& request : received) text += request.head.method + " ";
    return text;
  }

  const Kind& maps = kinds::config_map();
  net::TestCertificate authority;
  net::TlsServer tls;
  Config config{.source = "the test"};
  ClientOptions options{.user_agent = "tester/1"};
  std::deque<Step> script;
  std::vector<Received> received;
  int connections = 0;
  bool may_be_missing = false;
  CapturedLog log;
  std::unique_ptr<net::HttpServer> server;
  std::unique_ptr<Client> client;

 private:
  Task<> play(net::Exchange& exchange) {
    const std::string body = (co_await exchange.read_body(size_t{1} << 20U)).value();
    if (!body.empty()) last_body_ = Object(json(body));
    received.push_back({exchange.request(), body.empty() ? Object() : last_body_, loop.now()});
    Step step{-1};
    if (!script.empty()) {
      step = std::move(script.front());
      script.pop_front();
    }
    if (step.body == "=")
      step.body = to_json(with(last_body_, "metadata: {resourceVersion: '9'}").json());
    net::Headers headers;
    for (const auto& [name, value] : step.headers) headers.add(name, value);
    if (step.status >= 0) {
      (void)co_await exchange.start(step.status == 0 ? 200 : step.status, headers, std::nullopt);
      // In two pieces, so that lines are split.
      const std::string_view text = step.body;
      (void)co_await exchange.write(text.substr(0, text.size() / 2));
      (void)co_await exchange.write(text.substr(text.size() / 2));
    }
    if (step.status < 0 || step.stays_open) {
      co_await exchange.disconnected();
    } else if (step.status > 0) {
      (void)co_await exchange.finish();
    }
  }

  Object last_body_;
  std::unique_ptr<Store> store_;
};

}  // namespace sandbar::kube

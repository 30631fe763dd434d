#pragma once

#include "cli/fronts.h"
#include "manager/keys.h"

namespace sandbar::cli {

// Two managers, and a public pool in the namespace "default".
class Teams : public Fronts {
 protected:
  struct TeamKey {
    std::string id;
    Fields header;
  };

  Teams() {
    create(
        with(kruise_object("SandboxSet", "pool",
                           "replicas: 4, template: {spec: {containers: [{name: main, image: img, "
                           "resources: {limits: {cpu: 500m, memory: 1Gi}}}]}}"),
             "metadata: {labels: {sandbar.dev/public: 'true'}}"));
    executor.run_for(1s);
  }

  static FrontOptions with_volumes() {
    FrontOptions options = usual();
    options.api.volumes.storage_class = "shared";
    return options;
  }

  void make_namespace(const std::string& name) {
    const Kind& kind = kinds::at("", "namespaces");
    Object made = kind.make({name, name});
    place(made.json(), {"metadata", "namespace"}) = name;  // The embedded store needs one.
    std::ignore = executor.finish(store->create(kind, made));
  }

  static TeamKey key_in(const net::Response& response) {
    EXPECT_EQ(response.status, 201) << response.body;
    return {field(response, "id"), {{"X-API-Key", field(response, "key")}}};
  }
  // `limits` is the inside of a YAML list.
  TeamKey make_key(const std::string& team, std::string_view limits = "") {
    make_namespace(team);
    return key_in(
        call(one, "POST", "/api-keys",
             fmt::format("{{name: k, teamName: {}, quota: {{limits: [{}]}}}}", team, limits)));
  }

  ProcessPtr one = start(with_volumes());
  ProcessPtr other = start(with_volumes());
};

}  // namespace sandbar::cli

#include "objects/strategic_merge.h"

#include <cstdio>
#include <fstream>
#include <random>

#include "support/helpers.h"
#include "support/manifests.h"

namespace sandbar {
namespace {

Result<Json> merged(Json target, const Json& patch) {
  TRY(strategic_merge(target, patch));
  return target;
}

TEST(StrategicMerge, FollowsEachDirective) {
  const char* const cases[][3] = {
      {"{args: [a], env: [{name: A}]}", "{args: [b], env: [{name: B}]}",
       "{args: [b], env: [{name: B}, {name: A}]}"},
      {"{a: {b: 1, c: 2}}", "{a: {b: null, d: {e: null}}}", "{a: {c: 2, d: {}}}"},
      {"{a: {b: 1}}", "{a: {$patch: replace, c: 2}}", "{a: {c: 2}}"},
      {"{a: {b: 1}}", "{a: {$patch: delete}}", "{a: {}}"},
      {"{env: [{name: A}, {name: B}]}", "{env: [{name: A, $patch: delete}]}", "{env: [{name: B}]}"},
      {"{env: [{name: A}]}", "{env: [{$patch: replace}, {name: B}]}", "{env: [{name: B}]}"},
      {"{volumes: [{name: v, emptyDir: {}}]}",
       "{volumes: [{name: v, $retainKeys: [name, secret], secret: {}}]}",
       "{volumes: [{name: v, secret: {}}]}"},
      {"{finalizers: [a, b]}", "{$deleteFromPrimitiveList/finalizers: [a], finalizers: [b, c]}",
       "{finalizers: [b, c]}"},
      {"{env: [{name: A}, {name: B}]}", "{$setElementOrder/env: [{name: B}, {name: A}]}",
       "{env: [{name: B}, {name: A}]}"},
      // With nothing to merge with, no directive may be left behind.
      {"{}", "{env: [{name: A, $patch: delete}, {name: B}], a: {$retainKeys: [b], b: 1}}",
       "{env: [{name: B}], a: {b: 1}}"}};
  for (const auto& [target, patch, expected] : cases) {
    EXPECT_EQ(merged(yaml(target), yaml(patch)).value(), yaml(expected)) << patch;
  }
}

TEST(StrategicMerge, NamesWhatDoesNotApply) {
  const char* const cases[][2] = {
      {"[]", "must be a mapping"},
      {"{spec: {env: [{value: x}]}}", "spec: env: each entry must have its name"},
      {"{spec: {$patch: merge}}", "spec: $patch must be replace or delete"},
      {"{spec: {$pach: replace}}", "no directive"},
      {"{spec: {$retainKeys: [a], b: 1}}", "leaves out \"b\""},
      {"{spec: {$setElementOrder/env: [{name: A}], env: [{name: B}]}}", "$setElementOrder"},
      {"{finalizers: [{}]}", "plain value"}};
  for (const auto& [patch, why] : cases) {
    EXPECT_TRUE(fails(merged(yaml("spec: {env: [{name: A}]}"), yaml(patch)), Code::kInvalid, why));
  }
}

// Makes pods and patches from so few names that they often meet.
class PodMaker {
 public:
  explicit PodMaker(unsigned seed) : random_(seed) {}

  Json pod(int number) {
    patching_ = false;
    Json made = body();
    place(made, {"apiVersion"}) = "v1";
    place(made, {"kind"}) = "Pod";
    place(made, {"metadata", "name"}) = fmt::format("pod-{}", number);
    return made;
  }
  Json patch() {
    patching_ = true;
    return body();
  }

 private:
  using Fill = std::function<void(Json&)>;

  bool chance(unsigned percent) { return random_() % 100 < percent; }
  std::vector<int> some() {
    std::vector<int> numbers{1, 2, 3, 4, 5};
    std::ranges::shuffle(numbers, random_);
    numbers.resize(1 + random_() % 4);
    return numbers;
  }
  static std::string word(int number) { return fmt::format("w{}", number); }
  Json words() {
    JsonArray list;
    for (const int number : some()) list.emplace_back(word(number));
    return list;
  }
  // A pod has every field, since kubectl leaves directives in what it has nothing to merge with.
  bool skips() { return patching_ && chance(50); }

  void mapping(Json& parent, std::string_view name) {
    if (skips()) return;
    Json& fields = place(parent, {name});
    const bool replaces = patching_ && chance(20);
    for (const int number : some()) {
      place(fields, {word(number)}) = patching_ && !replaces && chance(30) ? Json() : words().at(0);
    }
    if (replaces) place(fields, {"$patch"}) = chance(70) ? "replace" : "delete";
  }

  // With no key, it is a list of plain values.
  void list(Json& parent, std::string_view name, std::string_view key, const Fill& fill) {
    if (skips()) return;
    const auto entry_for = [key](int number) -> Json {
      if (key.empty()) return Json(word(number));
      return JsonObject{{key, key == "containerPort" ? Json(number) : Json(word(number))}};
    };
    const bool replaces = patching_ && !key.empty() && chance(10);
    const bool orders = patching_ && !replaces && chance(30);
    JsonArray entries;
    JsonArray order;
    // A pod has the first, which is the only entry that a patch merges into rather than adds.
    std::vector<int> numbers = some();
    if (!patching_ && std::ranges::count(numbers, 1) == 0) numbers.push_back(1);
    for (const int number : numbers) {
      Json entry = entry_for(number);
      if (patching_ && !replaces && !orders && !key.empty() && chance(20)) {
        place(entry, {"$patch"}) = "delete";
      } else {
        order.push_back(entry);
        if (orders && !entries.empty() && chance(40)) continue;
        const bool was_patching = std::exchange(patching_, patching_ && !replaces && number == 1);
        if (fill) fill(entry);
        patching_ = was_patching;
      }
      entries.push_back(std::move(entry));
    }
    if (replaces) entries.emplace_back(JsonObject{{"$patch", "replace"}});
    place(parent, {name}) = std::move(entries);
    if (orders) place(parent, {fmt::format("$setElementOrder/{}", name)}) = std::move(order);
  }

  void container(Json& entry) {
    if (!skips()) place(entry, {"image"}) = words().at(0);
    if (!skips()) place(entry, {"args"}) = patching_ && chance(20) ? Json() : words();
    const auto sets = [this](const char* field) {
      return [this, field](Json& inner) { place(inner, {field}) = words().at(0); };
    };
    list(entry, "env", "name", sets("value"));
    list(entry, "ports", "containerPort", sets("name"));
    list(entry, "volumeMounts", "mountPath", sets("name"));
    list(entry, "volumeDevices", "devicePath", sets("name"));
    if (!skips())
      place_array(entry, {"envFrom"}).emplace_back(JsonObject{{"prefix", words().at(0)}});
  }

  Json body() {
    Json made = JsonObject{{"metadata", JsonObject()}, {"spec", JsonObject()}};
    Json& metadata = place(made, {"metadata"});
    mapping(metadata, "labels");
    list(metadata, "ownerReferences", "uid", {});
    if (patching_ && chance(30)) {
      place(metadata, {"$deleteFromPrimitiveList/finalizers"}) = words();
    } else {
      list(metadata, "finalizers", "", {});
    }
    Json& spec = place(made, {"spec"});
    mapping(spec, "nodeSelector");
    for (const char* name : {"containers", "initContainers", "ephemeralContainers"}) {
      list(spec, name, "name", [this](Json& entry) { container(entry); });
    }
    list(spec, "volumes", "name", [this](Json& entry) {
      const char* source = chance(50) ? "emptyDir" : "secret";
      place(entry, {source}) = JsonObject();
      if (patching_ && chance(70)) place_array(entry, {"$retainKeys"}) = {"name", source};
    });
    for (const char* name : {"imagePullSecrets", "schedulingGates", "resourceClaims"})
      list(spec, name, "name", {});
    list(spec, "hostAliases", "ip", [this](Json& entry) { place(entry, {"hostnames"}) = words(); });
    list(spec, "topologySpreadConstraints", "topologyKey", {});
    if (!skips())
      place_array(spec, {"tolerations"}).emplace_back(JsonObject{{"key", words().at(0)}});
    return made;
  }

  std::mt19937 random_;
  bool patching_ = false;
};

std::string output_of(const std::string& command) {
  std::string text;
  FILE* pipe = ::popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  if (pipe == nullptr) throw std::runtime_error("cannot run " + command);
  for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) text += static_cast<char>(byte);
  if (::pclose(pipe) != 0) throw std::runtime_error(command + " failed: " + text);
  return text;
}

TEST(StrategicMerge, AgreesWithKubectl) {
  constexpr int kPods = 6;
  const TempDir dir;
  for (unsigned seed = 0; seed < 30; ++seed) {
    PodMaker maker(seed);
    const Json patch = maker.patch();
    std::vector<Json> pods;
    std::ofstream pods_file(dir.path() / "pods.json");
    for (int number = 0; number < kPods; ++number)
      pods_file << to_json(pods.emplace_back(maker.pod(number))) << '\n';
    pods_file.close();
    std::ofstream(dir.path() / "patch.json") << to_json(patch);
    const std::string output =
        output_of(fmt::format("cd '{}' && kubectl patch --local -f pods.json --patch-file "
                              "patch.json -o jsonpath='{{}}{{\"\\n\"}}'",
                              dir.path().native()));
    const auto lines = split(trim(output), '\n');
    ASSERT_EQ(lines.size(), kPods) << output;
    for (size_t at = 0; at < pods.size(); ++at) {
      ASSERT_EQ(to_canonical_json(merged(pods[at], patch).value()),
                to_canonical_json(json(lines[at])))
          << "seed " << seed << "\npod: " << to_json(pods[at]) << "\npatch: " << to_json(patch);
    }
  }
}

}  // namespace
}  // namespace sandbar

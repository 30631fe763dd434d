#include "objects/agentsandbox.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "objects/admission.h"
#include "objects/agentsandbox_convert.h"
#include "objects/versions.h"
#include "support/helpers.h"
#include "support/manifests.h"

namespace sandbar::agentsandbox {
namespace {

constexpr std::string_view kAnyPod = "podTemplate: {spec: {containers: [{name: main, image: i}]}}";

Object written(const Kind& kind, std::string_view version, std::string_view spec) {
  Object object = kind.make({"default", "it"});
  place(object.json(), {"apiVersion"}) = fmt::format("{}/{}", kind.group, version);
  place(object.json(), {"spec"}) = yaml(fmt::format("{{{}}}", spec));
  return object;
}

Object converted(Object object, std::string_view version) {
  convert(*kinds::of(object).value(), object, version).value();
  return object;
}

// Few words, so that the names of pools, templates and sandboxes often meet.
Json any_value(JsonView schema) {
  static const std::vector<std::string> kWords{"",
                                               "it",
                                               "a",
                                               "a-x",
                                               "b",
                                               "default",
                                               "none",
                                               "shadow-pool-a",
                                               "shadow-pool-",
                                               "PodScheduled"};
  const std::string_view type = schema["type"].text();
  if (schema["enum"].present()) return Json(*rc::gen::elementOf(schema["enum"].strings()));
  if (type == "string") return Json(*rc::gen::elementOf(kWords));
  if (type == "boolean") return *rc::gen::arbitrary<bool>();
  if (type == "integer") return *rc::gen::element<int64_t>(0, 1);
  if (type == "array") {
    JsonArray items;
    while (items.size() < 2 && *rc::gen::element(true, false)) {
      items.push_back(any_value(schema["items"]));
    }
    return items;
  }
  JsonObject fields;
  const auto required = schema["required"].strings();
  for (const auto& [name, field] : schema["properties"].fields()) {
    const bool needed = std::ranges::count(required, std::string(name)) > 0;
    if (needed || *rc::gen::element(true, true, false)) fields[name] = any_value(field);
  }
  if (!schema["properties"].present()) fields["free"] = *rc::gen::elementOf(kWords);
  return fields;
}

// Whether every field of `value` is one that `schema` has.
bool has_only_known_fields(JsonView value, JsonView schema) {
  return std::ranges::all_of(value.fields(), [&](const auto& field) {
    const JsonView known = schema["properties"];
    return !known.present() || (known[field.key()].present() &&
                                has_only_known_fields(field.value(), known[field.key()]));
  });
}

RC_GTEST_PROP(Conversion, LosesNothingInARoundTrip, ()) {
  for (const Kind* kind : {&sandbox_kind(), &template_kind(), &pool_kind(), &claim_kind()}) {
    for (const bool up : {true, false}) {
      const Shape& from = up ? kind->older.front() : static_cast<const Shape&>(*kind);
      const Shape& to = up ? static_cast<const Shape&>(*kind) : kind->older.front();
      Object object(any_value(from.schema));
      merge_patch(object.json(), kind->make({"default", "it"}).json());
      place(object.json(), {"apiVersion"}) = kind->group + "/" + from.version;
      if (*rc::gen::arbitrary<bool>()) object.set_annotation("theirs", "kept");

      const Object there = converted(object, to.version);
      RC_ASSERT(has_only_known_fields(there.json(), to.schema));
      const Object back = converted(there, from.version);
      RC_ASSERT(to_canonical_json(back.json()) == to_canonical_json(object.json()));
    }
  }
}

TEST(Conversion, MapsReplicasToOperatingMode) {
  const Object up = converted(written(sandbox_kind(), "v1alpha1", "replicas: 0"), "v1beta1");
  EXPECT_EQ(up.spec().json(), yaml("operatingMode: Suspended"));
  EXPECT_FALSE(up.metadata()["annotations"].present());
  const Object running = with(up, "{spec: {operatingMode: Running}, status: {podIPs: [a]}}");
  const Object down = converted(running, "v1alpha1");
  EXPECT_EQ(down.spec().json(), yaml("replicas: 1"));
  EXPECT_EQ(down.status()["replicas"].integer(), 1);
}

TEST(Conversion, FindsAClaimsPool) {
  const auto pool_of = [](std::string_view warmpool, std::string_view bound) {
    Object claim = written(claim_kind(), "v1alpha1",
                           fmt::format("sandboxTemplateRef: {{name: t}}, warmpool: {}", warmpool));
    place(claim.json(), {"status", "sandbox", "name"}) = bound;
    return converted(claim, "v1beta1").spec()["warmPoolRef"]["name"].string();
  };
  EXPECT_EQ(pool_of("p", "q-abcde"), "p");
  EXPECT_EQ(pool_of("default", "my-pool-abcde"), "my-pool");
  EXPECT_EQ(pool_of("default", "it"), "shadow-pool-t");
  EXPECT_EQ(pool_of("none", ""), "shadow-pool-t");
}

TEST(Conversion, LetsAnEditOutweighWhatWasKept) {
  const Object stored =
      converted(written(claim_kind(), "v1alpha1", "sandboxTemplateRef: {name: t}, warmpool: none"),
                "v1beta1");
  EXPECT_TRUE(shuns_pools(stored));
  const Object edited = with(stored, "spec: {warmPoolRef: {name: p}}");
  EXPECT_FALSE(shuns_pools(edited));
  EXPECT_EQ(converted(edited, "v1alpha1").spec().json(),
            yaml("{sandboxTemplateRef: {name: t}, warmpool: p}"));

  const Object shown =
      converted(written(claim_kind(), "v1beta1", "warmPoolRef: {name: none}"), "v1alpha1");
  EXPECT_EQ(converted(with(shown, "spec: {warmpool: q}"), "v1beta1").spec().json(),
            yaml("warmPoolRef: {name: q}"));
}

TEST(Conversion, ReadsUpstreamsStateAndSurvivesBrokenState) {
  Object claim = written(claim_kind(), "v1beta1", "warmPoolRef: {name: p}");
  constexpr std::string_view kState = "api.agents.x-k8s.io/v1alpha1-sandboxclaim-state";
  claim.set_annotation(kState, R"({"metadata": {"name": "it"}, "status": {"sandbox": {}},
      "spec": {"sandboxTemplateRef": {"name": "t"}, "warmpool": "p"}})");
  EXPECT_EQ(converted(claim, "v1alpha1").spec()["sandboxTemplateRef"]["name"].text(), "t");
  claim.set_annotation(kState, "{not json");
  EXPECT_EQ(converted(claim, "v1alpha1").spec()["sandboxTemplateRef"]["name"].text(), "p");
  EXPECT_TRUE(fails(convert(claim_kind(), claim, "v2"), Code::kInvalid, "\"v2\""));
}

TEST(KindVersions, AreNamedByGroupAndVersion) {
  EXPECT_EQ(KindVersion::named("sandbox").value().kind, &kinds::sandbox());
  EXPECT_EQ(KindVersion::named("sandboxclaims").value().kind, &kinds::sandbox_claim());
  EXPECT_EQ(KindVersion::named("swp").value().kind, &pool_kind());
  EXPECT_EQ(KindVersion::named("sandboxes.agents.x-k8s.io").value().shape->version, "v1beta1");
  EXPECT_EQ(KindVersion::named("sandbox.v1alpha1.agents.x-k8s.io").value().resource(),
            "sandboxes.v1alpha1.agents.x-k8s.io");
  EXPECT_TRUE(fails(KindVersion::named("sandboxes.v9.agents.x-k8s.io"), Code::kNotFound));
  EXPECT_TRUE(fails(KindVersion::of(written(sandbox_kind(), "v9", "")), Code::kInvalid,
                    "agents.x-k8s.io/v1beta1 or agents.x-k8s.io/v1alpha1"));
}

TEST(AgentSandboxAdmission, NamesWhatIsWrong) {
  const auto admitted = [](Object object, const Object* before = nullptr) -> Result<> {
    const Kind& kind = *kinds::of(object).value();
    TRY(to_stored_version(kind, object));
    return sandbar::admit(kind, object, before);
  };
  const Object alpha = written(sandbox_kind(), "v1alpha1", kAnyPod);
  const Object beta = written(sandbox_kind(), "v1beta1", kAnyPod);
  EXPECT_TRUE(succeeds(admitted(alpha)));
  const std::pair<Object, const char*> cases[] = {
      {with(alpha, "spec: {replicas: 2}"), "spec.replicas: must be at most 1"},
      {with(alpha, "spec: {operatingMode: Running}"), "unknown field \"spec.operatingMode\""},
      {with(beta, "spec: {replicas: 1}"), "unknown field \"spec.replicas\""},
      {with(beta, "spec: {podTemplate: {spec: {containers: []}}}"), "spec.podTemplate.spec.cont"},
      {with(beta, "spec: {volumeClaimTemplates: [{spec: {}}]}"), "must be a volume's name"},
      {with(beta, "metadata: {annotations: {sandbar.dev/suspend-after-idle: soon}}"), "duration"},
      {with(beta, "metadata: {annotations: {sandbar.dev/agent: other}}"), "name of a container"},
  };
  for (const auto& [object, message] : cases) {
    EXPECT_TRUE(fails(admitted(object), Code::kInvalid, message));
  }
  const Object grown =
      with(beta, "spec: {volumeClaimTemplates: [{metadata: {name: v}, spec: {}}]}");
  EXPECT_TRUE(succeeds(admitted(grown)));
  EXPECT_TRUE(fails(admitted(grown, &beta), Code::kInvalid, "immutable"));
}

TEST(NameHash, IsFnv1a) {
  EXPECT_EQ(name_hash(""), "811c9dc5");
  EXPECT_EQ(name_hash("foobar"), "bf9cf968");
}

}  // namespace
}  // namespace sandbar::agentsandbox

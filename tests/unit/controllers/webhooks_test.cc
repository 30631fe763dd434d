#include "base/encoding.h"
#include "controllers/webhooks/certificate.h"
#include "controllers/webhooks/reviews.h"
#include "objects/kruise.h"
#include "support/world.h"

namespace sandbar {
namespace {

class ReviewsTest : public World {
 protected:
  Json ask(std::string path, Json request) {
    place(request, {"uid"}) = "the-uid";
    place(request, {"namespace"}) = "default";
    webhooks::Reviews reviews(*store, "controller");
    const Json review =
        executor.finish(reviews.answer(std::move(path), JsonObject{{"request", request}})).value();
    EXPECT_EQ(JsonView(review)["response"]["uid"].text(), "the-uid");
    return JsonView(review)["response"].json();
  }
  Json about_set(std::string path, std::string_view changes) {
    const Object set =
        kruise_object("SandboxSet", "pool", fmt::format("replicas: 1, {}", kPlainTemplate));
    return ask(std::move(path), JsonObject{{"object", with(set, changes).json()}});
  }
  // 0 if it is allowed.
  int64_t removal(std::string_view pod, std::string_view user, std::string_view how = "") {
    Json request = JsonObject{{"name", pod}, {"subResource", how}};
    place(request, {"userInfo", "username"}) = user;
    return JsonView(ask("/validate-pod-delete", request))["status"]["code"].integer();
  }
};

TEST_F(ReviewsTest, RefuseAsTheEmbeddedStoreDoesButOnlyWarnOfUnknownPodFields) {
  const Json refused = about_set("/validate-sandboxset", "spec: {replicas: -1}");
  EXPECT_FALSE(JsonView(refused)["allowed"].flag(true));
  EXPECT_EQ(JsonView(refused)["status"]["message"].text(),
            "spec.replicas: must be from 0 to 10000");

  const Json warned =
      about_set("/validate-sandboxset",
                "spec: {template: {spec: {containers: [{name: a, image: b, Tty: true}]}}}");
  EXPECT_TRUE(JsonView(warned)["allowed"].flag());
  EXPECT_EQ(JsonView(warned)["warnings"].at(0).text(),
            "unknown field \"spec.template.spec.containers[0].Tty\"");
}

TEST_F(ReviewsTest, FillInDefaults) {
  const Json response = about_set("/default-sandboxset",
                                  "spec: {template: {spec: {automountServiceAccountToken: true}}}");
  const Json patch = parse_json(from_base64(JsonView(response)["patch"].text()).value()).value();
  const JsonView spec = JsonView(patch).at(0)["value"];
  EXPECT_EQ(spec["updateStrategy"]["maxUnavailable"].text(), "20%");
  EXPECT_FALSE(spec["template"]["spec"]["automountServiceAccountToken"].flag(true));
}

TEST_F(ReviewsTest, GuardOnlyThePodOfASandboxInUse) {
  create_pool(1);
  create(kruise_object("Sandbox", "box", kPlainTemplate));
  executor.run_for(1s);
  EXPECT_EQ(removal("box", "alice"), 403);
  EXPECT_EQ(removal("box", "alice", "eviction"), 429);
  EXPECT_EQ(removal("box", "controller"), 0);
  EXPECT_EQ(removal("box", "system:serviceaccount:kube-system:namespace-controller"), 0);
  EXPECT_EQ(removal("unrelated", "alice", "eviction"), 0);
  EXPECT_EQ(removal(sandboxes(false).at(0)->name(), "alice", "eviction"), 0);
  remove(kinds::sandbox(), "box");
  EXPECT_EQ(removal("box", "alice"), 0);
}

TEST(WebhookCertificate, IsGoodForItsHostAndKeyAlone) {
  const Time now = parse_time("2030-01-01T00:00:00Z").value();
  const net::TlsIdentity one = webhooks::make_certificate("a.b.svc", now, 2h).value();
  const net::TlsIdentity other = webhooks::make_certificate("a.b.svc", now, 2h).value();
  EXPECT_EQ(webhooks::expiry_of(one, "a.b.svc").value(), now + 2h);
  EXPECT_FALSE(webhooks::expiry_of(one, "c.b.svc"));
  EXPECT_FALSE(webhooks::expiry_of({one.certificate, other.key}, "a.b.svc"));
  EXPECT_FALSE(webhooks::expiry_of({}, "a.b.svc"));
}

}  // namespace
}  // namespace sandbar

#include "store/cache.h"
#include "store/scripted_server.h"

namespace sandbar::kube {
namespace {

class KubeWrites : public ScriptedServer {
 protected:
  Result<ObjectPtr> generate() {
    return run(store().create(
        maps, with(maps.make({"default", ""}), "metadata: {generateName: box-, labels: {a: b}}")));
  }
  Result<ObjectPtr> claim() {
    return run(store().update(maps, with(map("a", 5), "metadata: {labels: {owner: me}}")));
  }

  const Step broken{0};
  const Step silent{-1};
  const Step echo{200, "="};
  const Step taken = refusal(409, "AlreadyExists");
  const Step stale = refusal(409, "Conflict");
};

TEST_F(KubeWrites, ACreateThatTimedOutIsFoundAndNotDoubled) {
  options.request_time = 500ms;
  script = {silent, taken, echo};
  const ObjectPtr made = generate().value();
  EXPECT_EQ(methods(), "POST POST GET ");
  EXPECT_EQ(received[0].body.name(), made->name());
  EXPECT_EQ(received[1].body.name(), made->name());
}

TEST_F(KubeWrites, ACreateThatNeverArrivedIsSentAgainUnderItsName) {
  script = {broken, refusal(504, "Timeout"), echo};
  const ObjectPtr made = generate().value();
  EXPECT_EQ(made->name(), received.at(0).body.name());
  EXPECT_EQ(methods(), "POST POST POST ");
}

TEST_F(KubeWrites, ACreateThatUsedUpTheQuotaItselfIsFound) {
  script = {broken, refusal(403, "Forbidden", "exceeded quota"), echo};
  EXPECT_TRUE(succeeds(generate()));
  script = {broken, refusal(403, "Forbidden", "exceeded quota"), refusal(404, "NotFound")};
  EXPECT_TRUE(fails(generate(), Code::kForbidden, "quota"));
}

TEST_F(KubeWrites, ANameThatIsTakenIsReplacedOnlyIfNothingIsInDoubt) {
  script = {taken, echo};
  const ObjectPtr made = generate().value();
  EXPECT_NE(made->name(), received.at(0).body.name());
  script = {broken, taken, found()};
  EXPECT_TRUE(fails(generate(), Code::kUnavailable, "may have taken effect"));
  EXPECT_EQ(methods(), "POST POST POST POST GET ");
}

TEST_F(KubeWrites, AnUpdateWhoseAnswerWasLostIsNeverCalledAConflict) {
  script = {broken, stale, found("metadata: {labels: {owner: me}}")};
  EXPECT_TRUE(succeeds(claim()));
  script = {broken, stale, found("metadata: {labels: {owner: you}}")};
  EXPECT_TRUE(fails(claim(), Code::kUnavailable, "may have taken effect"));
  script = {stale};
  EXPECT_TRUE(fails(claim(), Code::kConflict));
  script = {broken, stale, found("data: {a: b}")};
  EXPECT_TRUE(succeeds(run(store().patch(
      maps, {"default", "a"}, yaml("{metadata: {resourceVersion: '1'}, data: {a: b}}")))));
}

TEST_F(KubeWrites, DoubtHasATimeLimit) {
  options.settle_time = 50ms;
  script.assign(20, refusal(503, "ServiceUnavailable"));
  EXPECT_TRUE(fails(claim(), Code::kUnavailable, "may have taken effect"));
  EXPECT_FALSE(script.empty());
}

TEST_F(KubeWrites, ADeleteIsRepeatedOnlyIfItCannotHitANamesake) {
  script = {broken, refusal(404, "NotFound"), broken};
  EXPECT_TRUE(
      succeeds(run(store().remove(maps, {"default", "a"}, {.uid = "u", .foreground = true}))));
  EXPECT_EQ(received[0].body.json(),
            yaml("{propagationPolicy: Foreground, preconditions: {uid: u}}"));
  EXPECT_TRUE(fails(run(store().remove(maps, {"default", "a"}, {})), Code::kUnavailable));
  EXPECT_EQ(methods(), "DELETE DELETE DELETE ");
}

TEST_F(KubeWrites, RefusalsKeepTheirCause) {
  const std::vector<std::tuple<Step, Code, std::string>> cases{
      {refusal(422, "Invalid", "spec.x: Required"), Code::kInvalid, "spec.x"},
      {refusal(403, "Forbidden", "User \"a\" cannot update it"), Code::kForbidden, "RBAC"},
      {{404, "404 page not found"}, Code::kUnsupported, "CRD"},
      {refusal(500, "", "etcdserver: request is too large"), Code::kTooLarge, "too large"},
      {refusal(500, "", "mvcc: database space exceeded"), Code::kNoSpace, "space"},
      {refusal(500, "", "failed calling webhook \"w\""), Code::kUnavailable, "webhook"},
      {{302, "<html>"}, Code::kUnavailable, "302"},
  };
  for (const auto& [step, code, cause] : cases) {
    script = {step};
    EXPECT_TRUE(fails(claim(), code, cause));
  }
  EXPECT_EQ(received.size(), cases.size());
}

TEST_F(KubeWrites, RefillsAndStatusesYieldToAClaimAndALeaseToNothing) {
  options.qps = 0.001;
  options.burst = 4;
  const auto send = [](Task<Result<ObjectPtr>> write) -> Task<> { (void)co_await write; };
  const Object refill = with(map("refill", 1), "metadata: {ownerReferences: [{uid: o}]}");
  TaskGroup writes;
  for (int i = 0; i < 5; ++i) writes.spawn(send(store().create(maps, refill)));
  writes.spawn(send(store().update_status(kinds::pod(), map("status", 1))));
  for (int i = 0; i < 2; ++i) writes.spawn(send(store().update(maps, map("claim", 1))));
  writes.spawn(send(store().update(kinds::at("coordination.k8s.io", "leases"), map("lease", 1))));
  ASSERT_TRUE(eventually([&] { return received.size() >= 5; }));
  std::multiset<std::string_view> names;
  for (const Received& request : received) names.insert(request.body.name());
  EXPECT_EQ(names,
            (std::multiset<std::string_view>{"claim", "lease", "refill", "refill", "refill"}));
}

TEST_F(KubeWrites, AClaimsStatusIsItsAnswerAndDoesNotYield) {
  options.qps = 0.001;
  options.burst = 4;
  const auto send = [](Task<Result<ObjectPtr>> write) -> Task<> { (void)co_await write; };
  TaskGroup writes;
  for (int i = 0; i < 4; ++i)
    writes.spawn(send(store().update_status(kinds::pod(), map("pod", 1))));
  writes.spawn(send(store().update_status(kinds::sandbox_claim(), map("claim", 1))));
  ASSERT_TRUE(eventually([&] { return received.size() >= 4; }));
  EXPECT_EQ(std::ranges::count(received, "claim", [](const Received& r) { return r.body.name(); }),
            1);
}

class KubeWatch : public ScriptedServer {
 protected:
  // The items are as a built-in kind's: with managedFields, and without their kind.
  [[nodiscard]] Step page(int version, const std::map<std::string, int>& items,
                          std::string_view next = "") const {
    Json list = JsonObject{
        {"metadata", JsonObject{{"resourceVersion", std::to_string(version)}, {"continue", next}}}};
    for (const auto& [name, at] : items) {
      place_array(list, {"items"})
          .push_back(
              with(map(name, at), "{kind: null, apiVersion: null, metadata: {managedFields: [{}]}}")
                  .json());
    }
    return {200, to_json(list)};
  }
  [[nodiscard]] std::string event(std::string_view type, std::string name, int version) const {
    return to_json(JsonObject{{"type", type}, {"object", map(std::move(name), version).json()}}) +
           "\n";
  }
  // What a watcher hears until the script is over and a request is left waiting.
  std::string follow() {
    std::string heard;
    const auto note = [&](std::string_view what, const ObjectPtr& object) {
      heard += fmt::format("{}{} ", what, object->name());
    };
    const auto replaced = [&](const Listing& all) {
      heard += "=";
      for (const ObjectPtr& object : all.items) heard += object->name();
      heard += " ";
    };
    const size_t steps = script.size();
    const Subscription watch =
        store().watch(maps, {}, {replaced, std::bind_front(note, "+"), std::bind_front(note, "-")});
    EXPECT_TRUE(eventually([&] { return received.size() > steps; }));
    return heard;
  }
  // "list watch@5 ".
  [[nodiscard]] std::string requests() const {
    std::string text;
    for (const Received& request : received) {
      const auto version = request.head.parameter("resourceVersion");
      text +=
          version ? "watch@" + *version : "list" + request.head.parameter("continue").value_or("");
      text += " ";
    }
    return text;
  }

  const std::string expired = R"({"type":"ERROR","object":{"kind":"Status","code":410}})"
                              "\n";
};

TEST_F(KubeWatch, AKindWithNoCrdIsEmptyOnlyWhereAllowedAndNeverOnceItWasListed) {
  const Step no_crd{404, "404 page not found"};
  script = {no_crd, page(5, {{"a", 3}})};
  EXPECT_EQ(follow(), "=a ");
  may_be_missing = true;
  received.clear();
  script = {no_crd, no_crd, page(5, {{"a", 3}})};
  EXPECT_EQ(follow(), "= =a ");
  received.clear();
  script = {page(5, {{"a", 3}}), no_crd, no_crd};
  EXPECT_EQ(follow(), "=a ");
}

TEST_F(KubeWatch, AListAppearsWholeThoughItsPagesExpire) {
  script = {page(3, {{"x", 1}}, "+2"), refusal(410, "Expired"), page(5, {{"b", 2}}, "+2"),
            page(5, {{"a", 4}})};
  EXPECT_EQ(follow(), "=ab ");
  EXPECT_EQ(requests(), "list list+2 list list+2 watch@5 ");
}

TEST_F(KubeWatch, ResumesFromTheLastEventOrBookmark) {
  script = {page(5, {}),
            {200, event("ADDED", "a", 6) + event("MODIFIED", "a", 7) + event("BOOKMARK", "", 20)},
            {0, event("DELETED", "a", 21) + event("ADDED", "torn", 22).substr(0, 30)},
            refusal(403, "Forbidden")};
  EXPECT_EQ(follow(), "= +a +a -a ");
  EXPECT_EQ(requests(), "list watch@5 watch@20 watch@21 watch@21 ");
  EXPECT_EQ(received[1].head.parameter("allowWatchBookmarks"), "true");
}

TEST_F(KubeWatch, ListsAgainAfterA410InEitherFormAndAfterNonsense) {
  script = {page(5, {{"a", 1}}), refusal(410, "Expired"), page(6, {{"b", 6}}), {200, expired},
            page(7, {{"c", 7}}), {200, "<html>\n"},       {200, "{}"},         page(8, {})};
  EXPECT_EQ(follow(), "=a =b =c = ");
  EXPECT_EQ(requests(), "list watch@5 list watch@6 list watch@7 list list watch@8 ");
}

TEST_F(KubeWatch, LeavesAStreamThatHasFallenSilent) {
  options.watch_silence = 100ms;
  script = {page(5, {}), {.body = "\n", .stays_open = true}};
  EXPECT_EQ(follow(), "= ");
  EXPECT_EQ(requests(), "list watch@5 watch@5 ");
}

TEST_F(KubeWatch, BacksOffFromAServerThatEndsEachWatchAtOnce) {
  script = {page(5, {}), {}, {}, {}, {}, {}};
  follow();
  EXPECT_GE(received[6].when - received[5].when, 160ms);
}

TEST_F(KubeWatch, MayBeEndedByItsOwnWatcher) {
  script = {page(5, {}), {200, event("ADDED", "a", 6) + event("ADDED", "b", 7)}, found()};
  int heard = 0;
  Subscription watch;
  const auto leave = [&](const ObjectPtr&) {
    watch = {};
    ++heard;
  };
  watch = store().watch(maps, {}, {[](const Listing&) {}, leave, leave});
  ASSERT_TRUE(eventually([&] { return heard > 0; }));
  const Time later = loop.now() + 20ms;
  ASSERT_TRUE(eventually([&] { return loop.now() > later; }));
  EXPECT_EQ(heard, 1);
}

TEST_F(KubeWatch, ACacheFollowsAServerThatIsRestartedFromABackup) {
  script = {page(50, {{"a", 40}, {"b", 50}}), {.body = "\n", .stays_open = true}};
  Cache cache(loop, store(), maps);
  ASSERT_TRUE(eventually([&] { return received.size() == 2; }));
  const ObjectPtr kept = cache.find({"default", "a"});
  EXPECT_EQ(kept->json(), map("a", 40).json());
  server.reset();
  ASSERT_TRUE(eventually([&] { return log.lines_with("Connection refused") > 0; }));
  script = {page(30, {{"a", 20}})};
  start_server();
  ASSERT_TRUE(eventually([&] { return cache.all().size() == 1; }));
  EXPECT_EQ(cache.find({"default", "a"})->version(), 20U);
}

TEST_F(KubeWatch, ACacheKeepsNothingFromOutsideItsStoresNamespace) {
  store();
  const auto narrow = open_store(loop, *client, "team");
  script = {page(5, {}), {-1}, {201, "="}};
  Cache cache(loop, *narrow, maps);
  ASSERT_TRUE(eventually([&] { return received.size() == 2; }));
  EXPECT_EQ(received[1].head.path(), "/api/v1/namespaces/team/configmaps");
  ASSERT_TRUE(succeeds(run(cache.create(map("a", 1)))));
  EXPECT_TRUE(cache.all().empty());
}

TEST_F(KubeWatch, AnObjectNestedTooDeeplyHoldsUpNoOtherAndIsNotWrittenBack) {
  Step deep = page(5, {{"a", 1}, {"b", 2}});
  deep.body.insert(deep.body.find("\"uid\""),
                   "\"x\":" + std::string(500, '[') + std::string(500, ']') + ",");
  script = {deep};
  const Listing all = run(store().list(maps, {})).value();
  ASSERT_EQ(all.items.size(), 2U);
  EXPECT_TRUE(fails(run(store().update(maps, *all.items[0])), Code::kInvalid, "nested deeper"));
}

}  // namespace
}  // namespace sandbar::kube

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "store/contract.h"
#include "store/embedded/embedded_store.h"
#include "support/helpers.h"
#include "support/manifests.h"
#include "support/virtual_executor.h"

namespace sandbar {
namespace {

class EmbeddedBackend final : public StoreBackend {
 public:
  explicit EmbeddedBackend(Executor& executor)
      : store_(open_embedded_store(executor, dir_.path() / "db").value()) {}
  Store& store() override { return *store_; }

 private:
  TempDir dir_;
  std::unique_ptr<Store> store_;
};

Object config(std::string name) { return kinds::config_map().make({"default", std::move(name)}); }

class Embedded : public testing::Test {
 protected:
  void reopen(StoreHooks hooks = {}) {
    store.reset();
    store = open_embedded_store(executor, file, std::move(hooks)).value();
  }
  Result<ObjectPtr> create(const Object& object) {
    return executor.finish(store->create(*kinds::of(object).value(), object));
  }
  Result<ObjectPtr> get(std::string name) {
    return executor.finish(store->get(kinds::config_map(), {"default", std::move(name)}));
  }
  Result<> remove(const ObjectPtr& object) {
    return executor.finish(store->remove(kinds::config_map(), object->key(), {}));
  }

  TempDir dir;
  Path file = dir.path() / "db";
  VirtualExecutor executor;
  std::unique_ptr<Store> store;
};

TEST_F(Embedded, AnAcknowledgedWriteSurvivesKill9) {
  int written = 0;
  for (const int acknowledgements : {1, 150, 900}) {
    std::array<int, 2> ends{};
    ASSERT_EQ(::pipe(ends.data()), 0);
    const Fd reader(ends[0]);
    const pid_t child = ::fork();
    if (child == 0) {
      reopen();
      for (int next = written; next < written + 60'000; ++next) {
        if (!create(config(fmt::format("c{}", next))) && !get(fmt::format("c{}", next))) break;
        if (!write_all(ends[1], "k")) break;
      }
      ::_exit(1);
    }
    ::close(ends[1]);
    char byte = 0;
    for (int heard = 0; heard < acknowledgements; ++heard) ASSERT_EQ(::read(ends[0], &byte, 1), 1);
    ::kill(child, SIGKILL);
    int status = 0;
    ::waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status));
    written += acknowledgements + static_cast<int>(read_all(ends[0], 1 << 20).value().size());

    reopen();
    for (int each = 0; each < written; ++each) ASSERT_TRUE(succeeds(get(fmt::format("c{}", each))));
    store.reset();
  }
}

TEST_F(Embedded, VersionsNeverRepeatEvenAfterTheNewestObjectIsRemoved) {
  reopen();
  const ObjectPtr first = create(with(config("a"), "data: {text: é😀}")).value();
  const ObjectPtr second = create(config("b")).value();
  ASSERT_TRUE(succeeds(remove(second)));
  reopen();
  EXPECT_EQ(get("a").value()->json(), first->json());
  EXPECT_TRUE(fails(get("b"), Code::kNotFound));
  EXPECT_GT(create(config("c")).value()->version(), second->version() + 1);
}

TEST_F(Embedded, FinishesCollectingAfterACrash) {
  reopen();
  const ObjectPtr owner = create(config("z-owner")).value();
  Object owned = config("owned");
  owned.set_controller(*owner);
  ASSERT_TRUE(succeeds(create(owned)));
  reopen();
  executor.run_for(1s);
  ASSERT_TRUE(succeeds(remove(owner)));
  ASSERT_TRUE(succeeds(get("owned")));
  reopen();
  executor.run_for(1s);
  EXPECT_TRUE(fails(get("owned"), Code::kNotFound));
}

TEST_F(Embedded, RefusesWhatItCouldNotReadBack) {
  reopen();
  Object large = config("large");
  place(large.json(), {"data", "text"}) = std::string(kMostObjectBytes, 'x');
  EXPECT_TRUE(fails(create(large), Code::kTooLarge, "1.5 MiB"));
  Object deep = kinds::at("coordination.k8s.io", "leases").make({"default", "deep"});
  place(deep.json(), {"spec", "a"}) = json(std::string(90, '[') + std::string(90, ']'));
  EXPECT_TRUE(fails(create(deep), Code::kInvalid, "nested deeper"));
}

TEST_F(Embedded, CreatesNothingPastItsSizeUntilSomethingIsRemoved) {
  reopen();
  Object large = config("large");
  place(large.json(), {"data", "a"}) = std::string(size_t{1} << 20U, 'x');
  const ObjectPtr stored = create(large).value();
  reopen({.most_bytes = size_t{1} << 20U});
  EXPECT_TRUE(fails(create(config("small")), Code::kNoSpace, "limit of 1 MiB"));
  const Json patch = json(R"({"data": {"b": "c"}})");
  EXPECT_TRUE(succeeds(executor.finish(store->patch(kinds::config_map(), stored->key(), patch))));
  EXPECT_TRUE(succeeds(remove(stored)));
  EXPECT_TRUE(succeeds(create(config("small"))));
}

TEST_F(Embedded, ConvertsOtherVersionsAndLetsItsHostRefuse) {
  const Object older = with(config("a"), "apiVersion: v0");
  reopen();
  EXPECT_TRUE(fails(create(older), Code::kInvalid, "apiVersion"));
  reopen({.convert = [](const Kind& kind, Object& object) -> Result<> {
            place(object.json(), {"apiVersion"}) = kind.api_version();
            return {};
          },
          .admit = [](const Kind&, const Object& object, const Object*) -> Result<> {
            if (object.name() == "banned") return Error{Code::kForbidden, "not here"};
            return {};
          }});
  EXPECT_EQ((*create(older).value())["apiVersion"].text(), "v1");
  EXPECT_TRUE(fails(create(config("banned")), Code::kForbidden, "not here"));
}

TEST_F(Embedded, FinishesAForegroundDeletionAfterARestart) {
  reopen();
  ObjectPtr owner = create(config("top")).value();
  for (const char* name : {"middle", "bottom"}) {
    Object owned = config(name);
    owned.set_controller(*owner);
    owner = create(owned).value();
  }
  const auto hold = [this](std::string_view finalizers) {
    const Json patch = yaml(fmt::format("metadata: {{finalizers: {}}}", finalizers));
    executor.finish(store->patch(kinds::config_map(), {"default", "bottom"}, patch)).value();
    executor.run_for(1s);
  };
  hold("[a.example/hold]");
  executor.finish(store->remove(kinds::config_map(), {"default", "top"}, {.foreground = true}))
      .value();
  reopen();
  executor.run_for(1s);
  for (const char* name : {"top", "middle", "bottom"}) EXPECT_TRUE(get(name).value()->deleting());
  hold("[]");
  EXPECT_TRUE(fails(get("top"), Code::kNotFound));
}

TEST_F(Embedded, AShorterGraceCountsFromTheFirstDeletion) {
  reopen();
  const Object pod =
      with(kinds::pod().make({"default", "a"}), "spec: {containers: [{name: a, image: b}]}");
  ASSERT_TRUE(succeeds(create(pod)));
  const auto end_with = [&](int64_t grace) {
    executor.finish(store->remove(kinds::pod(), pod.key(), {.grace_seconds = grace})).value();
    const ObjectPtr marked = executor.finish(store->get(kinds::pod(), pod.key())).value();
    return time_of(marked->metadata()["deletionTimestamp"]).value_or(Time());
  };
  const Time first = end_with(30);
  executor.run_for(20s);
  EXPECT_EQ(end_with(25), first - 5s);
}

TEST_F(Embedded, NamesAFileThatIsNotADatabase) {
  ASSERT_TRUE(succeeds(write_file(file, std::string(4096, 'x'))));
  EXPECT_TRUE(fails(open_embedded_store(executor, file), Code::kInternal, file.native()));
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Embedded, StoreContract,
                         testing::Values(MakeStoreBackend([](net::Loop& loop) {
                           return std::make_unique<EmbeddedBackend>(loop);
                         })));

}  // namespace sandbar

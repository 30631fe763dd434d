#include "node/pods/probes.h"

#include "support/helpers.h"
#include "support/virtual_executor.h"

namespace sandbar::node {
namespace {

// Its command succeeds in the seconds for which `health` has a '+'.
class TimedSubject final : public Subject {
 public:
  explicit TimedSubject(std::string_view health) : health_(health) {}

  [[nodiscard]] JsonView spec() const override { return {}; }
  Task<Result<Outcome>> exec(std::vector<std::string> /*command*/) override {
    co_return Outcome{health_.at(elapsed() / 1s) == '+' ? 0 : 1};
  }
  Task<Result<net::StreamPtr>> dial(uint16_t /*port*/) override {
    co_return fail(Code::kRefused, "closed");
  }

  bool verdict(std::string_view settings, std::optional<bool> now) {
    const Json probe = json(fmt::format(R"({{"exec": {{"command": ["a"]}}, {}}})", settings));
    return executor_.finish(next_verdict(executor_, *this, probe, now)).has_value();
  }
  [[nodiscard]] Duration elapsed() const { return executor_.now() - start_; }

 private:
  VirtualExecutor executor_;
  Time start_ = executor_.now();
  std::string_view health_;
};

TEST(Probes, AFirstSuccessIsSeenBeforeThePeriodEnds) {
  TimedSubject subject("-+");
  EXPECT_TRUE(subject.verdict(R"("periodSeconds": 10)", std::nullopt));
  EXPECT_LT(subject.elapsed(), 2s);
}

TEST(Probes, EarlyTriesDoNotUseUpTheThreshold) {
  TimedSubject subject("--------------------");
  EXPECT_FALSE(subject.verdict(
      R"("periodSeconds": 2, "failureThreshold": 3, "initialDelaySeconds": 5)", std::nullopt));
  EXPECT_GE(subject.elapsed(), 9s);
}

TEST(Probes, OnlyResultsInARowCount) {
  TimedSubject failing("+--+---");
  EXPECT_FALSE(failing.verdict(R"("periodSeconds": 1)", true));
  EXPECT_EQ(failing.elapsed(), 6s);
  TimedSubject mending("-+-++");
  EXPECT_TRUE(mending.verdict(R"("periodSeconds": 1, "successThreshold": 2)", false));
  EXPECT_EQ(mending.elapsed(), 4s);
}

}  // namespace
}  // namespace sandbar::node

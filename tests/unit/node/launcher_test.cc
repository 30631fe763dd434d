#include <rapidcheck.h>
#include <unistd.h>

#include "node/kernel/process.h"
#include "node/launcher/run_record.h"
#include "node/launcher/wire.h"
#include "support/helpers.h"

namespace sandbar::node {
namespace {

TEST(LauncherWire, CarriesAnyBytesAndRefusesAPart) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& env, const std::string& bytes) {
    const std::string message = wire::encode(RunRequest{
        .mounts = {{.files = {{"f", bytes}}}}, .process = {.env = env}, .host_ipc = true});
    const auto request = wire::decode<RunRequest>(message).value();
    RC_ASSERT(request.process.env == env && request.host_ipc);
    RC_ASSERT(request.mounts.at(0).files.at(0).bytes == bytes);
    const size_t part = *rc::gen::inRange<size_t>(0, message.size());
    RC_ASSERT(wire::decode<RunRequest>(message.substr(0, part)).has_error());
  }));
}

TEST(ProcessStat, IsNotFooledByTheName) {
  EXPECT_TRUE(rc::check([] {
    const auto name = *rc::gen::container<std::string>(rc::gen::element(')', ' ', '1', '\n'));
    const auto facts = parse_process_stat(
        "9 (" + name + ") S 42 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 777 21");
    RC_ASSERT(facts.value().parent == 42 && facts.value().start_ticks == 777);
  }));
}

TEST(RunRecords, FindOnlyTheVeryProcess) {
  const RunRecord own{.pid = ::getpid(),
                      .start_ticks = process_facts(::getpid()).value().start_ticks,
                      .boot = boot_id()};
  EXPECT_TRUE(find_process(own).value());
  RunRecord earlier = own;
  --earlier.start_ticks;
  EXPECT_FALSE(find_process(earlier).value());
  RunRecord before_reboot = own;
  before_reboot.boot = "another";
  EXPECT_FALSE(find_process(before_reboot).value());
}

TEST(RunRecords, GainTheirEnd) {
  const TempDir folder;
  const Path path = run_record_path(folder.path(), "main");
  ASSERT_TRUE(succeeds(write_run_record(path, {.restarts = 2, .cgroups = {"/a"}})));
  EXPECT_FALSE(read_run_record(path).value().end);
  ASSERT_TRUE(succeeds(append_run_end(path, {7, Time(1s)})));
  const RunRecord record = read_run_record(path).value();
  EXPECT_EQ(record.restarts, 2);
  EXPECT_EQ(record.cgroups, std::vector<std::string>{"/a"});
  EXPECT_EQ(record.end.value_or(RunRecord::End()).status, 7);
}

}  // namespace
}  // namespace sandbar::node

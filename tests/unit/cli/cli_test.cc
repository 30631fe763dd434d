#include "cli/data_dir.h"
#include "cli/manifests.h"
#include "cli/printer.h"
#include "support/helpers.h"
#include "support/manifests.h"

namespace sandbar::cli {
namespace {

TEST(Manifests, ComeAsListsDocumentsOrJson) {
  const auto names = [](std::string_view text) {
    std::string all;
    for (const auto manifests = parse_manifests(text, "f").value();
         const Manifest& each : manifests.all) {
      all += each.object.name();
    }
    return all;
  };
  EXPECT_EQ(
      names("\xEF\xBB\xBFkind: List\r\nitems:\r\n- {apiVersion: v1, kind: Pod, metadata: {name: a}}"
            "\r\n---\r\n{apiVersion: v1, kind: Secret, metadata: {name: b}}"),
      "ab");
  EXPECT_EQ(names(R"({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "\ud83d\ude00"}})"),
            "😀");
  std::string utf16 = "\xFF\xFE";
  for (const char c : std::string("{apiVersion: v1, kind: Namespace}\n---\n{apiVersion: v1, kind: "
                                  "Pod, metadata: {name: c}}")) {
    utf16 += {c, '\0'};
  }
  EXPECT_EQ(names(utf16), "c");
  EXPECT_TRUE(
      fails(parse_manifests("just words", "f"), Code::kInvalid, "f: line 1: a document must be"));
  EXPECT_TRUE(fails(parse_manifests("{apiVersion: apps/v1, kind: Deployment}", "f"), Code::kInvalid,
                    "no kind \"Deployment\""));
}

TEST(Printer, AlignsATableAndKeepsMessagesOnTheirLine) {
  const Json box = yaml(R"({metadata: {name: box, creationTimestamp: '1970-01-01T00:00:00Z',
      labels: {agents.kruise.io/sandbox-claimed: 'true'}}, status: {phase: Failed, message: "a\nb"}})");
  Printer printer(kinds::sandbox(), "", false);
  const std::string row =
      "box    Failed   5m    true      <none>          <none>       <none>          a b\n";
  EXPECT_EQ(
      printer.one(box, Time(5min)),
      "NAME   STATUS   AGE   CLAIMED   SHUTDOWN_TIME   PAUSE_TIME   RECYCLEDCOUNT   MESSAGE\n" +
          row);
  EXPECT_EQ(printer.one(box, Time(5min)), row);
}

TEST(DataDir, TakesOverNoFolderThatHoldsOtherThings) {
  const TempDir dir;
  ASSERT_TRUE(succeeds(write_file(dir.path() / "thesis.txt", "mine")));
  EXPECT_TRUE(
      fails(DataDir::open_or_create(dir.path()), Code::kInvalid, "not a Sandbar data folder"));
  EXPECT_FALSE(std::filesystem::exists(dir.path() / "format"));
}

TEST(DataDir, KeepsASecretAndRefusesANewerFormat) {
  const TempDir dir;
  const auto secret = [&](const char* fresh) {
    return DataDir::open_or_create(dir.path()).value().secret("key", [&] { return fresh; }).value();
  };
  EXPECT_EQ(secret("first"), "first");
  EXPECT_EQ(secret("second"), "first");
  ASSERT_TRUE(succeeds(write_file(dir.path() / "format", std::to_string(DataDir::kFormat + 1))));
  EXPECT_TRUE(fails(DataDir::open(dir.path()), Code::kUnsupported, "newer release"));
}

}  // namespace
}  // namespace sandbar::cli

#include <rapidcheck.h>
#include <sys/stat.h>

#include "node/checkpoints/checkpoint_store.h"
#include "node/checkpoints/pins.h"
#include "node/criu/protobuf.h"
#include "node/criu/service.h"
#include "node/kernel/tree.h"
#include "support/helpers.h"

namespace sandbar::node {
namespace {

class StoredCheckpoints : public testing::Test {
 public:
  StoredCheckpoints() { make_dirs(image_layer).value(); }

  // One more layer over those of `parent`.
  Checkpoint save(const std::string& id, Checkpoint parent = {}) {
    const auto draft = store.begin(id).value();
    const Path layer = *draft / (id + "-0");
    make_dirs(layer / "sub").value();
    write_file(layer / "sub/file", "content").value();
    parent.id = id;
    parent.roots["main"].image.layers = {image_layer};
    parent.roots["main"].layers.push_back(store.seal(layer).value());
    store.publish(parent, draft).value();
    return parent;
  }

  std::vector<std::string> parts_after_collection() {
    store.collect().value();
    return list_folder(top / "parts");
  }

  using Names = std::vector<std::string>;
  TempDir data;
  Path top = data.path() / "checkpoints";
  Path image_layer = data.path() / "images/layers/abc";
  CheckpointStore store{data.path()};
};

TEST_F(StoredCheckpoints, APartStaysWhileACheckpointAHolderOrAPodRestsOnIt) {
  const Checkpoint child = save("child", save("parent"));
  store.remove("parent").value();
  EXPECT_EQ(store.list(), Names{"child"});
  EXPECT_EQ(parts_after_collection(), (Names{"child-0", "parent-0"}));

  CheckpointPtr held = store.open("child").value();
  store.remove("child").value();
  EXPECT_TRUE(fails(store.open("child"), Code::kNotFound, "\"child\" was not found"));
  EXPECT_EQ(parts_after_collection().size(), 2);

  const Path home = data.path() / "node/pods/p1";
  make_dirs(home).value();
  write_file(home / kOriginFile, encode_checkpoint(child)).value();
  held.reset();
  EXPECT_EQ(parts_after_collection().size(), 2);
  EXPECT_EQ(pinned_image_layers(data.path()).value(), std::set<std::string>{"abc"});

  remove_tree(home).value();
  EXPECT_EQ(parts_after_collection(), Names());
  EXPECT_TRUE(pinned_image_layers(data.path()).value().empty());
}

TEST_F(StoredCheckpoints, ADraftGoesOnceNobodyHoldsIt) {
  auto draft = store.begin("half").value();
  write_file(*draft / "file", "").value();
  store.collect().value();
  EXPECT_EQ(list_folder(top / "work"), Names{"half"});
  CheckpointStore(data.path()).collect().value();
  EXPECT_EQ(list_folder(top / "work"), Names());
}

TEST_F(StoredCheckpoints, AnyDamageIsRefusedByName) {
  const std::map<std::string, std::function<void(const Path&)>> damages{
      {"changed", [](const Path& file) { write_file(file, "cOntent").value(); }},
      {"cut", [](const Path& file) { resize_file(file, 3); }},
      {"gone", [](const Path& file) { remove(file); }},
      {"added", [](const Path& file) { write_file(file.native() + "2", "").value(); }},
      {"moved", [](const Path& file) { rename(file, file.parent_path().parent_path() / "file"); }},
      {"setuid", [](const Path& file) { ::chmod(file.c_str(), 04755); }},
      {"all-gone", [](const Path& file) { remove_all(file.parent_path().parent_path()); }}};
  for (const auto& [id, damage] : damages) {
    save(id);
    EXPECT_TRUE(succeeds(CheckpointStore(data.path()).open(id)));
    damage(top / "parts" / (id + "-0") / "sub/file");
    EXPECT_TRUE(fails(CheckpointStore(data.path()).open(id), Code::kInvalid,
                      fmt::format("checkpoint \"{}\": it is damaged", id)));
  }
  EXPECT_TRUE(fails(store.open("cut"), Code::kInvalid, "damaged")) << "by the store that made it";
  save("whole");
  remove(image_layer);
  EXPECT_TRUE(fails(store.open("whole"), Code::kInvalid, "the layer abc of its image"));
}

TEST_F(StoredCheckpoints, ARecordThatCannotBeReadStopsCollectionUntilItIsRemoved) {
  save("newer");
  write_file(top / "names/newer", "{\"format\":2}\n").value();
  EXPECT_TRUE(fails(store.open("newer"), Code::kUnsupported, "it has format 2"));
  EXPECT_EQ(parts_after_collection(), Names{"newer-0"});
  EXPECT_TRUE(fails(pinned_image_layers(data.path()), Code::kInvalid));
  store.remove("newer").value();
  EXPECT_EQ(parts_after_collection(), Names());
}

// A loop of links stands for a shortage of descriptors, which a sanitizer would share.
TEST_F(StoredCheckpoints, AFolderThatCannotBeOpenedIsNotTakenForEmpty) {
  save("kept");
  std::filesystem::rename(top / "names", top / "aside");
  std::filesystem::create_symlink("names", top / "names");
  EXPECT_EQ(parts_after_collection(), Names{"kept-0"});
  EXPECT_TRUE(fails(pinned_image_layers(data.path()), Code::kInvalid));
}

TEST_F(StoredCheckpoints, AnIdIsNeverAPath) {
  for (const std::string& id : Names{"", "..", "../format", "A", std::string(201, 'a')}) {
    EXPECT_TRUE(fails(store.open(id), Code::kInvalid, "cannot name a checkpoint"));
    EXPECT_TRUE(fails(store.remove(id), Code::kInvalid));
  }
}

TEST(CheckpointRecords, ComeBackWholeOrNotAtAll) {
  const Checkpoint saved{.id = "a",
                         .roots = {{"main",
                                    {"base",
                                     {"sha256:1", {"/l/x"}, {"A=b"}, {"e"}, {"c"}, "u", "/w"},
                                     {{"p", "s", 7}}}}},
                         .volumes = {{"scratch", {"v", "t", 8}}},
                         .memory = SavedMemory{"criu", "scratch=/s", {"m", "u", 9}, {"n", "w", 0}}};
  const std::string text = encode_checkpoint(saved);
  EXPECT_EQ(encode_checkpoint(decode_checkpoint(text, "/l").value()), text);
  EXPECT_EQ(decode_checkpoint(text, "/moved").value().roots["main"].image.layers[0], "/moved/x");
  EXPECT_TRUE(rc::check([&] {
    std::string damaged = text;
    damaged[*rc::gen::inRange<size_t>(0, text.size() - 1)] ^= *rc::gen::inRange<char>(1, 127);
    RC_ASSERT(decode_checkpoint(damaged, "/l").has_error());
  }));
}

TEST(CriuMessages, AreReadAsTheyWereWritten) {
  EXPECT_EQ(criu::Message().number(1, 150).text(2, "ab").bytes(),
            "\x08\x96\x01\x12\x02"
            "ab");
  EXPECT_TRUE(rc::check([](uint64_t number, const std::string& text) {
    const std::string bytes = criu::Message().number(64, number).text(3, text).bytes();
    auto fields = criu::read_fields(bytes).value();
    RC_ASSERT(fields.numbers[64] == number && fields.texts[3] == text);
    RC_ASSERT(criu::read_fields(bytes.substr(0, bytes.size() - 1)).has_error());
  }));
}

TEST(CriuLogs, GiveTheirFirstErrors) {
  EXPECT_EQ(
      criu::complaints_in("Warn  (criu/a.c:1): no matter\n"
                          "Error (criu/util.c:2): rlimit: Can't setup RLIMIT_NOFILE for self\n"
                          "  7: Error (criu/files.c:3): Can't dump file 5\n"
                          "Error (criu/cr-dump.c:4): Dumping FAILED.\n"),
      "Can't dump file 5; Dumping FAILED.");
}

}  // namespace
}  // namespace sandbar::node

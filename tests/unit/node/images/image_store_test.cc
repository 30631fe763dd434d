#include <rapidcheck.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "archives.h"
#include "node/images/manifest.h"

namespace sandbar::node::images {
namespace {

using ImageStoreTest = ImageFixture;

std::string top_file(const Result<Image>& image, const char* name) {
  return read_file(image.value().layers.back() / name).value();
}

Json add_image_of(OciLayout& layout, const std::string& content) {
  const std::string tar = tar_of({{"file", content}});
  return layout.add_image(config_of({tar}), {tar});
}

std::string large_archive() {
  return oci_archive({{{"small", "1"}}, {{"large", std::string(size_t{2} << 20U, 'x')}}});
}

TEST_F(ImageStoreTest, FindsWhatItImported) {
  const std::string tar = tar_of({{"file", "text"}});
  Json config = config_of({tar});
  place(config, {"config"}) = json(R"({"Env": ["A=1"], "Entrypoint": ["run"], "Cmd": ["-x", "y"],
                                       "User": "7:8", "WorkingDir": "/srv", "StopSignal": "SIGQUIT"})");
  OciLayout layout;
  const Json descriptor = layout.add_image(config, {tar});
  EXPECT_TRUE(fails(find(), Code::kNotFound, "\"app\" was not found"));
  ASSERT_TRUE(succeeds(import(layout.archive(JsonArray(1, descriptor)))));

  const Image image = find("docker.io/library/app:latest").value();
  EXPECT_EQ(image.id, digest_of(to_json(config)));
  EXPECT_EQ(image.env, std::vector<std::string>{"A=1"});
  EXPECT_EQ(image.entrypoint, std::vector<std::string>{"run"});
  EXPECT_EQ(join(image.cmd, " "), "-x y");
  EXPECT_EQ(image.user, "7:8");
  EXPECT_EQ(image.workdir, "/srv");
  EXPECT_EQ(image.stop_signal, "SIGQUIT");
  EXPECT_EQ(top_file(image, "file"), "text");
  EXPECT_TRUE(fails(find("app:other"), Code::kNotFound));
}

TEST_F(ImageStoreTest, ReadsEachCompressionInsideAndOutside) {
  using enum Compression;
  for (const Compression inside : {kNone, kGzip, kZstd}) {
    for (const Compression outside : {kNone, kGzip, kZstd, kXz}) {
      const std::string text = fmt::format("{} {}", int(inside), int(outside));
      const auto image = import(compressed(oci_archive({{}, {{"file", text}}}, inside), outside));
      ASSERT_TRUE(succeeds(image)) << text;
      EXPECT_EQ(top_file(image, "file"), text);
    }
  }
}

// As eStargz and zstd:chunked store a layer.
TEST_F(ImageStoreTest, ReadsALayerThatWasCompressedInPieces) {
  for (const Compression compression : {Compression::kGzip, Compression::kZstd}) {
    const std::string text = std::to_string(int(compression));
    const std::string tar = tar_of({{"file", text}});
    std::string blob =
        compressed(tar.substr(0, 512), compression) + compressed(tar.substr(512), compression);
    if (compression == Compression::kZstd) blob.append("\x50\x2A\x4D\x18\1\0\0\0x", 9);
    OciLayout layout;
    const Json image = layout.add_image(config_of({tar}), {blob});
    EXPECT_EQ(top_file(import(layout.archive(JsonArray(1, image))), "file"), text);
  }
}

TEST_F(ImageStoreTest, ReadsADockerArchiveThatListsALayerTwice) {
  const std::string tar = tar_of({{"file", "text"}});
  const std::string config = to_json(config_of({tar, tar}));
  const std::string config_name = fmt::format("{}.json", cut(digest_of(config), ':').second);
  const auto archive = [&](const std::string& stored_config) {
    return tar_of({{"a/layer.tar", tar},
                   symlink_entry("b/layer.tar", "../a/layer.tar"),
                   {config_name, stored_config},
                   {"manifest.json", R"([{"Layers": ["a/layer.tar", "b/layer.tar"], "Config": ")" +
                                         config_name + "\"}]"}});
  };
  EXPECT_TRUE(fails(import(archive(config + " ")), Code::kInvalid, "its digest is"));
  const Image image = import(archive(config)).value();
  ASSERT_EQ(image.layers.size(), 2);
  EXPECT_NE(image.layers[0], image.layers[1]);
  EXPECT_EQ(top_file(image, "file"), "text");
}

TEST_F(ImageStoreTest, PicksThisPlatform) {
  OciLayout layout;
  Json foreign = json(R"({"digest": "absent", "platform": {"os": "linux", "architecture": "z"}})");
  Json own = add_image_of(layout, "own");
  place(own, {"platform", "architecture"}) = kArchitecture;
  const Json both = layout.add_index({foreign, own});
  const Json neither = layout.add_index({foreign, foreign});
  EXPECT_EQ(top_file(import(layout.archive(JsonArray(1, both))), "file"), "own");
  EXPECT_TRUE(fails(import(layout.archive(JsonArray(1, neither))), Code::kUnsupported, "linux/"));

  Json config = config_of({""});
  place(config, {"architecture"}) = "z";
  const Json unlabelled = layout.add_image(config, {""});
  EXPECT_TRUE(fails(import(layout.archive(JsonArray(1, unlabelled))), Code::kUnsupported));
}

TEST_F(ImageStoreTest, PicksOneOfSeveralImagesByTagOrDigest) {
  OciLayout layout;
  JsonArray images;
  for (const char* tag : {"v1", "v2"}) {
    images.push_back(add_image_of(layout, tag));
    place(images.back(), {"annotations", "org.opencontainers.image.ref.name"}) = tag;
  }
  const std::string archive = layout.archive(images);
  const std::string pinned = "app@" + JsonView(images[0])["digest"].string();
  EXPECT_EQ(top_file(import(archive, "app:v2"), "file"), "v2");
  EXPECT_EQ(top_file(import(archive, pinned), "file"), "v1");
  EXPECT_TRUE(fails(import(archive, "app:v3"), Code::kInvalid, "holds 2 images"));
  EXPECT_TRUE(fails(import(oci_archive({{}}), pinned), Code::kInvalid, "digest is not"));
}

TEST_F(ImageStoreTest, TellsImagesWithOneTagApartByName) {
  OciLayout layout;
  JsonArray images;
  for (const std::string name : {"a", "b"}) {
    images.push_back(add_image_of(layout, name));
    place(images.back(), {"annotations"}) =
        JsonObject{{"org.opencontainers.image.ref.name", "1"},
                   {"io.containerd.image.name", "docker.io/library/" + name + ":1"}};
  }
  images.push_back(json(R"({"mediaType": "application/xml", "digest": "absent"})"));
  EXPECT_EQ(top_file(import(layout.archive(images), "b:1"), "file"), "b");
  EXPECT_TRUE(fails(import(layout.archive(images), "c:1"), Code::kInvalid, "holds 2 images"));
}

TEST(ImageIndex, OffersTheSurestEntryFirst) {
  const auto platform = [](std::string_view architecture, std::string_view variant) {
    return JsonObject{{"os", "linux"}, {"architecture", architecture}, {"variant", variant}};
  };
  const JsonArray entries{
      JsonObject{{"digest", "anywhere"}},
      JsonObject{{"digest", "text"}, {"mediaType", "application/xml"}},
      JsonObject{{"digest", "signature"}, {"artifactType", "application/vnd.example.signature"}},
      JsonObject{{"digest", "demanding"}, {"platform", platform(kArchitecture, "v9")}},
      JsonObject{{"digest", "attestation"}, {"platform", platform("unknown", "")}},
      JsonObject{{"digest", "plain"}, {"platform", platform(kArchitecture, "")}}};
  const Json index = JsonObject{{"manifests", entries}};
  std::vector<std::string> offered;
  for (const JsonView entry : images_for_here(index)) offered.push_back(entry["digest"].string());
  EXPECT_EQ(join(offered, " "), "plain demanding anywhere");
}

TEST_F(ImageStoreTest, RefusesWhatIsNotMadeOfLayers) {
  OciLayout layout;
  const Json chart = layout.add_blob(R"({"config": {"mediaType": "application/vnd.chart"}})");
  EXPECT_TRUE(fails(import(layout.archive(JsonArray(1, chart))), Code::kInvalid, "vnd.chart"));
  Json config = config_of({""});
  place(config, {"rootfs", "type"}) = "disk";
  const Json disk = layout.add_image(config, {""});
  EXPECT_TRUE(fails(import(layout.archive(JsonArray(1, disk))), Code::kInvalid, "unknown type"));
}

TEST_F(ImageStoreTest, ChecksEveryDigest) {
  const std::string tar = tar_of({{"file", "good"}});
  OciLayout layout;
  const Json image = layout.add_image(config_of({tar}), {compressed(tar, Compression::kGzip)});
  for (size_t i = 0; i < layout.blobs.size(); ++i) {
    OciLayout changed = layout;
    changed.blobs[i].content += ' ';
    EXPECT_TRUE(
        fails(import(changed.archive(JsonArray(1, image))), Code::kInvalid, "its digest is"));
  }
  const Json swapped = layout.add_image(config_of({tar}), {tar_of({{"file", "evil"}})});
  EXPECT_TRUE(
      fails(import(layout.archive(JsonArray(1, swapped))), Code::kInvalid, "its digest is"));
  EXPECT_EQ(stored(), std::vector<std::string>());
}

TEST_F(ImageStoreTest, NamesWhatIsWrongWithAnArchive) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "not an OCI or a docker archive"},
      {std::string(2000, 'x'), "not a tar archive"},
      {tar_of({{"etc/passwd", "root"}}), "not an OCI or a docker archive"},
      {tar_of({{"index.json", "{"}}), "index.json"},
      {tar_of({{"index.json", R"({"manifests": [{"digest": "sha256:../x"}]})"}}), "not a sha256"},
      {tar_of({{"manifest.json", R"([{"Config": "/etc/passwd"}])"}}), "lacks \"/etc/passwd\""},
      {tar_of({symlink_entry("manifest.json", "manifest.json")}), "not an OCI"},
      {oci_archive({}), "no layers"},
      {large_archive().substr(0, 100'000), "damaged"},
      {compressed(large_archive(), Compression::kGzip).substr(0, 1000), "damaged"},
  };
  for (const auto& [archive, fragment] : cases) {
    EXPECT_TRUE(fails(import(archive), Code::kInvalid, fragment)) << fragment;
    EXPECT_EQ(stored(), std::vector<std::string>());
  }
  EXPECT_TRUE(fails(ImageStore(folder_).import("a", temp_.path() / "x"), Code::kNotFound, "/x"));
  EXPECT_TRUE(fails(ImageStore(folder_).import("a", temp_.path()), Code::kInvalid, "regular file"));
}

TEST_F(ImageStoreTest, ADamagedArchiveGivesTheImageOrNothing) {
  const std::string whole = oci_archive({{folder_entry("d"), {"d/file", "text"}}});
  EXPECT_TRUE(rc::check([&] {
    std::filesystem::remove_all(folder_);
    std::string archive = whole;
    archive[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, whole.size()))] ^= 1;
    const auto image = import(archive);
    const bool sound = image ? top_file(image, "d/file") == "text" : stored().empty();
    RC_ASSERT(sound);
  }));
}

TEST_F(ImageStoreTest, KeepsToItsLimits) {
  limits_ = {.layers = 2, .entries = 2, .bytes = 100'000};
  const std::string large(200'000, 'x');
  const std::pair<std::string, const char*> cases[] = {
      {oci_archive({{}, {}, {}}), "more than 2 layers"},
      {oci_archive({{{"a"}, {"b"}, {"c"}}}), "more than 2 entries"},
      {oci_archive({{{"a", large}}}), "larger than 100000"},
      {oci_archive({{{"a", large}}}, Compression::kZstd), "larger than 100000"},
      {compressed(large, Compression::kGzip), "larger than 100000"},
      {oci_archive({{{.name = "a", .content = "x", .hole = 200'000}}}), "larger than 100000"},
      {oci_archive({{{std::string(3000, 'a')}}}), "longer than 2048"},
      {oci_archive({{{join(std::vector<std::string>(300, "a"), "/")}}}), "256 folders deep"},
  };
  for (const auto& [archive, fragment] : cases) {
    EXPECT_TRUE(fails(import(archive), Code::kTooLarge, fragment)) << fragment;
    EXPECT_EQ(stored(), std::vector<std::string>());
  }
  EXPECT_TRUE(succeeds(import(oci_archive({{}, {{"a"}, {"b"}}}))));
}

TEST_F(ImageStoreTest, SharesLayersAndMovesTheNameOnlyOnSuccess) {
  const Entries shared = {{"shared"}};
  const Image first = import(oci_archive({shared, {{"file", "1"}}})).value();
  const auto before = stored();
  EXPECT_FALSE(import(oci_archive({shared, {{"file", "2"}}, {{"../bad"}}})));
  EXPECT_EQ(stored(), before);
  EXPECT_EQ(find().value().id, first.id);

  ASSERT_TRUE(succeeds(import(oci_archive({shared, {{"file", "3"}}}, Compression::kGzip))));
  EXPECT_EQ(top_file(find(), "file"), "3");
  EXPECT_EQ(find().value().layers[0], first.layers[0]);
  EXPECT_EQ(top_file(first, "file"), "1") << "pods may still use the old layer";
}

TEST_F(ImageStoreTest, ReportsProgressAndReadsNoLayerTwice) {
  const std::string archive = large_archive();
  std::vector<uint64_t> reports;
  const ImageStore::Progress record = [&](uint64_t done, uint64_t total) {
    EXPECT_EQ(total, archive.size());
    reports.push_back(done);
  };
  ASSERT_TRUE(succeeds(import(archive, "app", record)));
  EXPECT_GT(reports.size(), 4);
  EXPECT_TRUE(std::ranges::is_sorted(reports));
  reports.clear();
  ASSERT_TRUE(succeeds(import(archive, "again", record)));
  EXPECT_EQ(reports, std::vector<uint64_t>{archive.size()});
}

TEST_F(ImageStoreTest, ClosesItsFolderToOthers) {
  ASSERT_TRUE(succeeds(make_dirs(folder_, 0755)));
  ASSERT_TRUE(succeeds(import(oci_archive({{}}))));
  EXPECT_EQ(std::filesystem::status(folder_).permissions(), std::filesystem::perms::owner_all);
}

TEST_F(ImageStoreTest, AFullDiskLeavesNothing) {
  ASSERT_TRUE(succeeds(make_dirs(folder_)));
  with_private_mounts([&] {
    ASSERT_EQ(::mount("tmpfs", folder_.c_str(), "tmpfs", 0, "size=1m"), 0);
    // The second fills the disk with its layer, and leaves no room for its name.
    for (const std::string& archive :
         {large_archive(), oci_archive({{{"file", std::string(size_t{1} << 20U, 'x')}}})}) {
      EXPECT_TRUE(fails(import(archive), Code::kNoSpace, "No space left"));
      EXPECT_EQ(stored(), std::vector<std::string>());
    }
  });
}

TEST_F(ImageStoreTest, TheNextImportClearsWhatACrashLeft) {
  const Path archive = temp_.path() / "image.tar";
  ASSERT_TRUE(succeeds(write_file(archive, large_archive())));
  const pid_t child = ::fork();
  if (child == 0) {
    const auto crash = [](uint64_t done, uint64_t total) {
      if (done > total / 2) ::_exit(0);
    };
    ::_exit(ImageStore(folder_).import("app", archive, crash) ? 1 : 2);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  ASSERT_EQ(status, 0);
  EXPECT_TRUE(fails(find(), Code::kNotFound));
  EXPECT_TRUE(std::filesystem::is_empty(folder_ / "layers"));

  EXPECT_EQ(top_file(ImageStore(folder_).import("app", archive), "large").size(), 2U << 20U);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "work"));
}

TEST_F(ImageStoreTest, TakesImportsFromSeveralThreads) {
  const std::string archive = large_archive();
  {
    std::vector<std::jthread> threads;
    for (const char* name : {"a", "b", "c", "a"}) {
      threads.emplace_back([&, name] { EXPECT_TRUE(succeeds(import(archive, name))); });
    }
  }
  EXPECT_EQ(find("a").value().layers, find("c").value().layers);
  EXPECT_EQ(top_file(find("b"), "large").size(), 2U << 20U);
}

}  // namespace
}  // namespace sandbar::node::images

#include "objects/volume_mounts.h"

#include <gtest/gtest.h>

#include <random>

#include "objects/csi.h"
#include "objects/yaml.h"

namespace sandbar {
namespace {

Json written(std::string_view text) { return parse_yaml(text).value().at(0); }

TEST(VolumeMounts, AreMadePlainAndOrdered) {
  const auto mounts = read_mounts(written(R"(
- {pvName: b, mountPath: /mnt//a/./b/, subPath: /x/./y/, readOnly: true, mountID: id}
- {pvName: a, mountPath: /mnt/a, subPath: .})"));
  ASSERT_TRUE(mounts) << mounts.error().message;
  EXPECT_EQ(mounts->at(0).json(),
            written("{pvName: a, mountPath: /mnt/a, subPath: '', readOnly: false}"));
  EXPECT_EQ(mounts->at(1).json(),
            written("{pvName: b, mountPath: /mnt/a/b, subPath: x/y, readOnly: true}"));
}

TEST(VolumeMounts, AreRefusedWithTheCause) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"{pvName: a, mountPath: /a}", "must be a list"},
      {"[7]", "pvName"},
      {"[{pvName: a}]", "mountPath"},
      {"[{pvName: ../a, mountPath: /a}]", "pvName"},
      {"[{pvName: a, mountPath: a}]", "must be absolute"},
      {"[{pvName: a, mountPath: /.}]", "must be absolute"},
      {"[{pvName: a, mountPath: //proc/1}]", "must be absolute"},
      {"[{pvName: a, mountPath: /a/../proc}]", "must not have"},
      {"[{pvName: a, mountPath: /a, subPath: b/../..}]", "subPath"},
      {"[{pvName: a, mountPath: /a, readonly: true}]", "readonly"},
      {"[{pvName: a, mountPath: /a, readOnly: 'true'}]", "readOnly"},
      {"[{pvName: a, mountPath: /a, attributes: {server: x}}]", "attributes"},
      {"[{pvName: a, mountPath: /a}, {pvName: b, mountPath: /a/}]", "used twice"}};
  for (const auto& [text, cause] : cases) {
    const auto mounts = read_mounts(written(text));
    ASSERT_FALSE(mounts) << text;
    EXPECT_NE(mounts.error().message.find(cause), std::string::npos) << mounts.error().message;
  }
}

TEST(VolumeMounts, WhateverIsTakenStaysInsideAndReadsBackTheSame) {
  std::mt19937 random(7);
  const auto any_path = [&] {
    std::string path;
    for (size_t left = random() % 9; left > 0; --left) path += "//..a"[random() % 5];
    return path;
  };
  int taken = 0;
  for (int round = 0; round < 3000; ++round) {
    const Json entry =
        JsonObject{{"pvName", "v"}, {"mountPath", any_path()}, {"subPath", any_path()}};
    const auto mount = VolumeMount::read(entry);
    if (!mount) continue;
    ++taken;
    EXPECT_EQ(std::filesystem::path(mount->path).lexically_normal(), mount->path);
    EXPECT_EQ(("/" + mount->sub_path + "/").find("/../"), std::string::npos);
    EXPECT_FALSE(mount->sub_path.starts_with('/'));
    EXPECT_EQ(VolumeMount::read(mount->json()).value().digest(), mount->digest());
  }
  EXPECT_GT(taken, 300);
}

TEST(VolumeMounts, ALocalVolumeKeepsToItsNodes) {
  const Object node(written("metadata: {name: one, labels: {zone: a, rack: '5'}}"));
  const std::pair<std::string_view, bool> cases[] = {
      {"[{matchExpressions: [{key: zone, operator: In, values: [b, a]}]}]", true},
      {"[{matchExpressions: [{key: zone, operator: NotIn, values: [a]}]}]", false},
      {"[{matchExpressions: [{key: zone, operator: Exists}, {key: x, operator: Exists}]}]", false},
      {"[{}, {matchExpressions: [{key: rack, operator: Gt, values: ['4']}]}]", true},
      {"[{matchFields: [{key: metadata.name, operator: In, values: [two]}]}]", false},
      {"[{}]", false}};
  for (const auto& [terms, fits] : cases) {
    Json spec;
    place(spec, {"nodeAffinity", "required", "nodeSelectorTerms"}) = written(terms);
    EXPECT_EQ(is_on_node(spec, node), fits) << terms;
  }
}

TEST(Csi, APluginsAnswerIsReadAsFarAsItIsWhole) {
  const std::string name(200, 'n');
  const std::string reply = csi::release_request(name, "1.0");  // The fields of GetPluginInfo's.
  for (size_t size = 0; size <= reply.size(); ++size) {
    EXPECT_EQ(csi::plugin_name(reply.substr(0, size)), size < name.size() + 3 ? "" : name);
  }
  EXPECT_TRUE(csi::stages_volumes("\n\x04\n\x02\x08\x02\n\x04\n\x02\x08\x01"));
  EXPECT_FALSE(csi::stages_volumes("\n\x04\n\x02\x08\x02"));
}

}  // namespace
}  // namespace sandbar

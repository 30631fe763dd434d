#include "node/images/image_name.h"

#include <rapidcheck.h>

#include "support/helpers.h"

namespace sandbar::node::images {
namespace {

TEST(ImageName, HasOneSpelling) {
  const std::string pin = "@sha256:" + std::string(64, 'a');
  const std::pair<std::string, std::string> cases[] = {
      {"a", "docker.io/library/a:latest"},
      {"library/a:latest", "docker.io/library/a:latest"},
      {"docker.io/a", "docker.io/library/a:latest"},
      {"index.docker.io/library/a", "docker.io/library/a:latest"},
      {"sandbar/base", "docker.io/sandbar/base:latest"},
      {"a.b:V1.0_x", "docker.io/library/a.b:V1.0_x"},
      {"localhost/a", "localhost/a:latest"},
      {"Registry.test:5000/team/a:1", "registry.test:5000/team/a:1"},
      {"a:1" + pin, "docker.io/library/a" + pin},
  };
  for (const auto& [name, expected] : cases) EXPECT_EQ(canonical_name(name).value(), expected);
}

TEST(ImageName, RefusesWhatIsNotOne) {
  for (const char* name :
       {"", "A", "a:", ":1", "a/", "/a", "a//b", "../a", "a/../b", "a b", "a@", "a@sha256:1"}) {
    EXPECT_TRUE(fails(canonical_name(name), Code::kInvalid, "not an image name")) << name;
  }
  EXPECT_TRUE(fails(canonical_name(std::string(256, 'a')), Code::kInvalid));
}

TEST(ImageName, KeepsItsCanonicalSpelling) {
  EXPECT_TRUE(rc::check([] {
    const auto name = *rc::gen::resize(
        12, rc::gen::container<std::string>(rc::gen::elementOf(std::string("aabb1./:-"))));
    if (const auto once = canonical_name(name)) RC_ASSERT(canonical_name(*once).value() == *once);
  }));
}

}  // namespace
}  // namespace sandbar::node::images

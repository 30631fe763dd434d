#include "objects/ingress.h"

#include <rapidcheck.h>

#include "support/helpers.h"

namespace sandbar {
namespace {

Result<Ingress> masked_as(std::string_view mask) {
  return Ingress::from_request(Json(JsonObject{{"maskRequestHost", mask}}));
}

TEST(Ingress, TakesOnlyAHostAsItsMask) {
  for (const char* good : {"localhost:${PORT}", "${PORT}-App.example.com", "[::1]:80", "a_b", ""}) {
    EXPECT_TRUE(succeeds(masked_as(good))) << good;
  }
  for (const char* bad : {"a b", "a\r\nb: c", "http://a", ":80", "a:", "a:99999", "${HOST}", "é",
                          "[::1", "[]", "[::1]x"}) {
    const auto refused = masked_as(bad);
    ASSERT_FALSE(refused) << bad;
    EXPECT_TRUE(refused.error().message.starts_with("network.maskRequestHost")) << bad;
  }
  EXPECT_FALSE(masked_as(std::string(261, 'a')));
}

TEST(Ingress, NoMaskPutsASpaceOrALineInAHeader) {
  const auto piece = rc::gen::element<std::string>("a", ":", "[", "]", "1", "${PORT}", " ", "\n");
  EXPECT_TRUE(rc::check([&] {
    const auto count = *rc::gen::inRange<size_t>(0, 7);
    const auto ingress =
        masked_as(join(*rc::gen::container<std::vector<std::string>>(count, piece), ""));
    if (ingress) RC_ASSERT(ingress->host_for(80).find_first_of(" \n${}") == std::string::npos);
  }));
}

TEST(Ingress, RefusesPortsThatCannotSpeakTls) {
  for (const char* ports : {"[0]", "[65536]", "[-1]", "[49983]"}) {
    EXPECT_FALSE(Ingress::from_request(json(fmt::format(R"({{"httpsPorts": {}}})", ports))))
        << ports;
  }
}

TEST(Ingress, IsKeptInAnnotations) {
  const Ingress asked =
      Ingress::from_request(json(R"({"maskRequestHost": "a:${PORT}", "httpsPorts": [9, 3, 9]})"))
          .value();
  StringMap annotations;
  asked.add_to_annotations(annotations);
  Object sandbox;
  for (const auto& [name, value] : annotations) sandbox.set_annotation(name, value);
  EXPECT_EQ(Ingress::of(sandbox).value(), (Ingress{"a:${PORT}", {9, 3}}));

  sandbox.set_annotation(kHttpsPortsAnnotation, "9,x");
  EXPECT_TRUE(Ingress::of(sandbox).error().message.starts_with(kHttpsPortsAnnotation));
}

}  // namespace
}  // namespace sandbar

#include "agent/frames.h"

#include "agent/message.h"
#include "pieces.h"
#include "support/helpers.h"

namespace sandbar::agent {
namespace {

using namespace std::string_literals;

TEST(Frames, AreAFlagALengthAndJson) {
  EXPECT_EQ(message_frame("{}"), "\0\0\0\0\2{}"s);
  EXPECT_EQ(message_frame(std::string(258, ' ')).substr(0, 5), "\0\0\0\1\2"s);
  EXPECT_EQ(end_frame({}), "\2\0\0\0\2{}"s);
  EXPECT_EQ(json(end_frame(fail(Code::kNotFound, "no \"x\"")).substr(5)),
            json(R"({"error": {"code": "not_found", "message": "no \"x\""}})"));
}

TEST(Frames, AFailureOfOursNeverLooksLikeALostSandbox) {
  for (const Code code : {Code::kUnavailable, Code::kRefused}) {
    EXPECT_EQ(connect_status(code), 500);
    EXPECT_EQ(json(connect_error({code})).at("code"), "internal");
  }
}

TEST(FrameDecoder, RefusesByTheHeadAlone) {
  FrameDecoder large(4);
  large.feed("\0\0\0\0\5"s);
  EXPECT_TRUE(fails(large.next(), Code::kTooLarge, "5 bytes"));
  FrameDecoder compressed(4);
  compressed.feed("\1\0\0\0\1"s);
  EXPECT_TRUE(fails(compressed.next(), Code::kInvalid, "flags 1"));
}

TEST(FrameDecoder, GivesTheSameMessagesWhereverTheBytesAreCut) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& messages, bool cut_short) {
    std::string bytes;
    for (const std::string& message : messages) bytes += message_frame(message);
    if (cut_short) bytes += message_frame("{}").substr(0, *rc::gen::inRange<size_t>(1, 7));
    FrameDecoder decoder(1024);
    std::vector<std::string> decoded;
    for (const std::string_view piece : random_pieces(bytes)) {
      decoder.feed(piece);
      while (auto message = decoder.next().value()) decoded.push_back(*message);
    }
    RC_ASSERT(decoded == messages);
    RC_ASSERT(decoder.mid_frame() == cut_short);
  }));
}

TEST(Messages, MayUseTheNamesOfTheProtoFile) {
  EXPECT_EQ(parse_message(R"({"watcher_id": "a_b", "envs": {"A_b": ""}})", "{}").value(),
            json(R"({"watcherId": "a_b", "envs": {"A_b": ""}})"));
}

TEST(Messages, MustHaveTheirShape) {
  constexpr std::string_view kShape = R"({"n": 0, "list": [""], "map": {"*": true}})";
  for (const char* good : {"", "{}", R"({"n": "7", "list": null, "other": [1]})",
                           R"({"n": 4294967295, "list": ["a"], "map": {"a": false}})"}) {
    EXPECT_TRUE(succeeds(parse_message(good, kShape))) << good;
  }
  const std::pair<const char*, const char*> bad[] = {
      {"7", "object"},
      {R"({"n": -1})", "request.n"},
      {R"({"n": 1.5})", "request.n"},
      {R"({"n": 4294967296})", "request.n"},
      {R"({"list": ["a", 1]})", "request.list[]"},
      {R"({"map": {"a": "yes"}})", "request.map.a"},
  };
  for (const auto& [text, fragment] : bad) {
    EXPECT_TRUE(fails(parse_message(text, kShape), Code::kInvalid, fragment)) << text;
  }
}

}  // namespace
}  // namespace sandbar::agent

#include <rapidcheck/gtest.h>

#include "net/envd_signature.h"
#include "net/message_reader.h"
#include "net/message_writer.h"
#include "support/helpers.h"
#include "support/virtual_executor.h"

namespace sandbar::net {
namespace {

// Gives its bytes in pieces of the sizes asked for, and keeps each write apart.
class ScriptedStream final : public Stream {
 public:
  explicit ScriptedStream(std::string input = {}, std::vector<uint8_t> sizes = {})
      : input_(std::move(input)), sizes_(std::move(sizes)) {}

  Task<Result<size_t>> read(std::span<char> buffer) override {
    const size_t size = sizes_.empty() ? buffer.size() : 1 + sizes_[reads_++ % sizes_.size()] % 9;
    const size_t count = input_.copy(buffer.data(), std::min(size, buffer.size()));
    input_.erase(0, count);
    co_return count;
  }
  Task<Result<>> write(std::string_view bytes) override {
    writes.emplace_back(bytes);
    co_return {};
  }
  Task<Result<>> write_pieces(std::span<const std::string_view> pieces) override {
    writes.emplace_back();
    for (const std::string_view piece : pieces) writes.back() += piece;
    co_return {};
  }
  void close_write() override {}

  std::vector<std::string> writes;

 private:
  std::string input_;
  std::vector<uint8_t> sizes_;
  size_t reads_ = 0;
};

RC_GTEST_PROP(Percent, DecodesWhatItEncodes, (const std::string& text, bool plus_is_space)) {
  RC_ASSERT(percent_decode(percent_encode(text), plus_is_space).value() == text);
}

TEST(Percent, RefusesBrokenEscapes) {
  for (const char* text : {"%", "%4", "%4g", "%-1", "%+1"}) {
    EXPECT_TRUE(fails(percent_decode(text, false), Code::kInvalid)) << text;
  }
}

TEST(RequestHead, DecodesItsQuery) {
  const RequestHead head{"GET", "/a%20b?x=1+2&&y&x=%2B=&z=100%"};
  EXPECT_EQ(head.path(), "/a%20b");
  const std::vector<Headers::Field> expected{{"x", "1 2"}, {"y", ""}, {"x", "+="}, {"z", "100%"}};
  EXPECT_EQ(head.query(), expected);
  EXPECT_EQ(head.parameter("x"), "1 2");
  EXPECT_EQ(head.parameter("w"), std::nullopt);
}

RC_GTEST_PROP(MessageReader, ReadsWhatWasWrittenHoweverItIsSplit,
              (const std::vector<std::string>& pieces, const std::vector<uint8_t>& sizes,
               bool chunked)) {
  VirtualExecutor executor;
  const std::string body = join(pieces, "");
  const Framing framing = Framing::of(chunked ? std::nullopt : std::optional(body.size()));
  ScriptedStream wire;
  MessageWriter writer(executor, wire);
  writer.start(format_request_head({"POST", "/x"}, framing), framing);
  for (const std::string& piece : pieces) executor.finish(writer.write(piece)).value();
  executor.finish(writer.finish()).value();

  const std::string message = join(wire.writes, "");
  ScriptedStream twice(message + message, sizes);
  BufferedStream stream(twice);
  for (int i = 0; i < 2; ++i) {
    MessageReader reader(stream);
    RC_ASSERT(executor.finish(reader.read_head(MessageKind::kRequest, 100)).value().target == "/x");
    RC_ASSERT(executor.finish(reader.read_all(body.size())).value() == body);
  }
}

RC_GTEST_PROP(MessageReader, JudgesADamagedMessageTheSameHoweverItIsSplit,
              (uint8_t at, char damage, const std::vector<uint8_t>& sizes)) {
  std::string message =
      "POST / HTTP/1.1\r\nA: b\r\nTransfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\n0\r\nT: "
      "u\r\n\r\n";
  message[at % message.size()] = damage;
  const auto outcome = [&](const std::vector<uint8_t>& split) -> std::string {
    VirtualExecutor executor;
    ScriptedStream input(message, split);
    BufferedStream stream(input);
    MessageReader reader(stream);
    if (!executor.finish(reader.read_head(MessageKind::kRequest, 100))) return "refused";
    const Result<std::string> body = executor.finish(reader.read_all(100));
    return body ? *body : "refused";
  };
  RC_ASSERT(outcome(sizes) == outcome({}));
}

RC_GTEST_PROP(MessageWriter, KeepsAnyTextInItsPlace, (const std::string& noise)) {
  const std::string text = noise + "\r\nInjected: 1\r\n\r\n";
  RequestHead request{"GET", "/" + text};
  request.headers.add("Host", text);
  request.headers.add(text, text);
  EXPECT_EQ(std::ranges::count(format_request_head(request, {}), '\n'), 4);
}

TEST(MessageWriter, SendsTheHeadWithTheFirstPieceOrAloneOnTheNextTurn) {
  for (const bool prompt : {true, false}) {
    VirtualExecutor executor;
    ScriptedStream wire;
    MessageWriter writer(executor, wire);
    writer.start("head|", Framing::of(4));
    writer.flush_soon();
    if (!prompt) executor.run_for(0s);
    EXPECT_TRUE(succeeds(executor.finish(writer.write("body"))));
    executor.run_for(0s);
    EXPECT_EQ(join(wire.writes, "+"), prompt ? "head|body" : "head|+body");
  }
}

TEST(MessageWriter, HoldsABodyToItsLength) {
  VirtualExecutor executor;
  ScriptedStream wire;
  MessageWriter writer(executor, wire);
  writer.start("head", Framing::of(2));
  EXPECT_TRUE(fails(executor.finish(writer.write("abc")), Code::kInternal, "longer"));
  EXPECT_TRUE(fails(executor.finish(writer.finish()), Code::kInternal, "shorter"));
}

TEST(EnvdSignature, MatchesTheSdks) {
  EXPECT_EQ(envd_signature("/a", "read", "", "tok", std::nullopt),
            "v1_2/gNbgFPxFSqkheS/SD0NHlzA121E/nxkOtc/ovxeoI");
}

TEST(EnvdSignature, CoversTheOperationPathUserAndExpiry) {
  const std::string signature = percent_encode(envd_signature("/a b", "write", "u", "tok", "100"));
  const auto check = [&](const char* method, const std::string& query, int now = 100,
                         const char* token = "tok") {
    return check_envd_signature({method, "/files?signature=" + signature + "&" + query}, token,
                                Time(std::chrono::seconds(now)));
  };
  const std::string query = "path=/a+b&username=u&signature_expiration=100";
  EXPECT_TRUE(succeeds(check("POST", query)));
  EXPECT_TRUE(fails(check("POST", query, 101), Code::kUnauthenticated, "already expired"));
  for (const Result<>& refused :
       {check("GET", query), check("PUT", query), check("POST", query, 100, "other"),
        check("POST", "path=/b&" + query), check("POST", "username=root&" + query),
        check("POST", "signature_expiration=200&" + query),
        check("POST", "path=/a+b&username=u")}) {
    EXPECT_TRUE(fails(refused, Code::kUnauthenticated, "invalid signature"));
  }
}

}  // namespace
}  // namespace sandbar::net

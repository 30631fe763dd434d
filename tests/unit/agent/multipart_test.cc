#include "agent/multipart.h"

#include "agent/bounds.h"
#include "pieces.h"
#include "support/helpers.h"

namespace sandbar::agent {
namespace {

using Kind = MultipartParser::Kind;

// "<name filename>data</>" for each part, then "." at the end or "!" at an error.
std::string outline(const std::vector<std::string_view>& pieces) {
  MultipartParser parser("B");
  std::string text;
  for (const std::string_view piece : pieces) {
    parser.feed(piece);
    for (auto event = parser.next(); !event || event->kind != Kind::kNeedMore;
         event = parser.next()) {
      if (!event) return text + "!";
      if (event->kind == Kind::kEnd) return text + ".";
      if (event->kind == Kind::kPartBegin) text += "<" + event->name + " " + event->filename + ">";
      text += event->kind == Kind::kPartEnd ? "</>" : event->data;
    }
  }
  return text;
}

TEST(HeaderParameters, TakeTokensAndQuotedStrings) {
  const std::pair<const char*, StringMap> cases[] = {
      {"form-data", {}},
      {"a; B=c ; flag; d=", {{"b", "c"}, {"d", ""}}},
      {R"(a; b="x;y=z"; b=second)", {{"b", "x;y=z"}}},
      {R"(a; b="\"\\ C:\dir")", {{"b", R"("\ C:\dir)"}}},
      {R"(a; b="unfinished)", {{"b", "unfinished"}}},
  };
  for (const auto& [value, expected] : cases)
    EXPECT_EQ(header_parameters(value), expected) << value;
}

TEST(Multipart, ReadsForms) {
  const std::pair<const char*, const char*> cases[] = {
      {"--B--", "."},
      {"--B\r\n\r\n\r\n--B--", "< ></>."},
      {"preamble\r\n--B \t\r\n\r\na\r\n--B--\r\nepilogue", "< >a</>."},
      {"--B\r\n\r\na\r\n--Bx--B\r\n--B--", "< >a\r\n--Bx--B</>."},
      {"--B\r\nA: b\r\ncontent-disposition: form-data; name=f; filename=\"a/%22%0A%41\"\r\n\r\n"
       "1\r\n--B\r\n\r\n2\r\n--B--",
       "<f a/\"\n%41>1</>< >2</>."},
      {"--B\r\n\r\nunfinished\r\n--B", "< >unfinished"},
  };
  for (const auto& [body, expected] : cases) EXPECT_EQ(outline({body}), expected) << body;
}

TEST(Multipart, LimitsHeadsAndBoundaries) {
  EXPECT_EQ(outline({"--B\r\n", std::string(kMaxPartHeadBytes, 'x')}), "!");
  EXPECT_TRUE(fails(MultipartParser::for_content_type("multipart/form-data"), Code::kInvalid));
  EXPECT_TRUE(fails(MultipartParser::for_content_type("a; boundary=" + std::string(201, 'x')),
                    Code::kInvalid));
}

TEST(Multipart, GivesBackAnyContentWhereverTheBodyIsCut) {
  EXPECT_TRUE(rc::check([] {
    const auto content = text_of({"\r", "\n", "\r\n--", "\r\n--Bx", "x--B", "-", "\xff"});
    std::string body;
    std::string expected;
    for (int parts = *rc::gen::inRange(0, 4); parts > 0; --parts) {
      const std::string data = *content;
      body +=
          "--B\r\nContent-Disposition: form-data; name=file; filename=f\r\n\r\n" + data + "\r\n";
      expected += "<file f>" + data + "</>";
    }
    body += "--B--";
    RC_ASSERT(outline(random_pieces(body)) == expected + ".");
  }));
}

TEST(Multipart, ReadsNonsenseAlikeWhereverItIsCut) {
  EXPECT_TRUE(rc::check([] {
    const std::string body = *text_of({"\r\n", "\r\n--B", "--B", "-", " ", "\r", "x", "\"", ";",
                                       "=", "Content-Disposition: a; filename="});
    RC_ASSERT(outline(random_pieces(body)) == outline({body}));
  }));
}

}  // namespace
}  // namespace sandbar::agent

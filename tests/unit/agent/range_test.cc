#include "agent/range.h"

#include <gtest/gtest.h>

#include "pieces.h"

namespace sandbar::agent {
namespace {

TEST(Range, SelectsOfTenBytes) {
  const std::pair<const char*, std::optional<ByteRange>> cases[] = {
      {"bytes=0-0", {{0, 1}}},
      {"Bytes= 2-5", {{2, 4}}},
      {"bytes=7-", {{7, 3}}},
      {"bytes=7-99999999999999999999999", {{7, 3}}},
      {"bytes=-3", {{7, 3}}},
      {"bytes=-30", {{0, 10}}},
      {"bytes=-0", {{10, 0}}},
      {"bytes=10-", {{10, 0}}},
      {"", {}},
      {"bytes=5", {}},
      {"bytes=-", {}},
      {"bytes=5-2", {}},
      {"bytes=1-x", {}},
      {"bytes=--1", {}},
      {"bytes=0-1,3-4", {}},
      {"lines=0-1", {}},
  };
  for (const auto& [header, expected] : cases) {
    EXPECT_EQ(select_range(header, 10), expected) << header;
  }
}

TEST(Range, NeverLeavesTheFile) {
  EXPECT_TRUE(rc::check([](uint64_t size) {
    const auto position = rc::gen::resize(3, text_of({"0", "7", "18446744073709551615", "-", " "}));
    const auto range = select_range("bytes=" + *position + "-" + *position, size);
    if (!range) return;
    RC_ASSERT(range->offset <= size);
    RC_ASSERT(range->length <= size - range->offset);
  }));
}

}  // namespace
}  // namespace sandbar::agent

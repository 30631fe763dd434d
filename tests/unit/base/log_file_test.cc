#include "base/log_file.h"

#include <gtest/gtest.h>

#include "base/log.h"
#include "support/helpers.h"

namespace sandbar {
namespace {

TEST(LogFile, IsRotatedAtItsSizeAndKeepsSoManyBackups) {
  const TempDir dir;
  const Path file = dir.path() / "logs/role.log";
  log::copy_to_file(file, {.most_mebibytes = 1, .most_backups = 2}).value();
  testing::internal::CaptureStderr();
  for (int line = 0; line < 1200; ++line) log::error("{} {:x<4000}", line, "");
  testing::internal::GetCapturedStderr();
  log::set_copier({});

  EXPECT_NE(read_file(file).value().find("1199 x"), std::string::npos);
  EXPECT_LE(std::filesystem::file_size(file.native() + ".2"), 1U << 20U);
  EXPECT_GT(std::filesystem::file_size(file.native() + ".2"), 1'000'000U);
  EXPECT_FALSE(std::filesystem::exists(file.native() + ".3"));
}

}  // namespace
}  // namespace sandbar

#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "base/file.h"
#include "base/json.h"

namespace sandbar {

inline Json json(std::string_view text) { return parse_json(text).value(); }

// A folder that lasts as long as this does.
class TempDir {
 public:
  TempDir() {
    std::string name = std::filesystem::temp_directory_path() / "sandbar-test-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    path_ = name;
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const Path& path() const { return path_; }

 private:
  Path path_;
};

template <class T>
testing::AssertionResult succeeds(const Result<T>& result) {
  if (result) return testing::AssertionSuccess();
  return testing::AssertionFailure() << result.error().message;
}

// That `result` is an error with this code, whose message holds `fragment`.
template <class T>
testing::AssertionResult fails(const Result<T>& result, Code code, std::string_view fragment = {}) {
  if (result) return testing::AssertionFailure() << "it succeeded";
  const Error error = result.error();
  if (error.code == code && error.message.find(fragment) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "code " << static_cast<int>(error.code) << ": " << error.message;
}

}  // namespace sandbar

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/task.h"
#include "base/text.h"

namespace sandbar::agent {

// Reads ustar, pax and GNU archives as they arrive. libarchive blocks, and would bring its
// compressors into every sandbox. Failures are kInvalid, and name what is wrong.
class TarReader {
 public:
  static constexpr size_t kMostExtensionBytes = size_t{1} << 20U;

  // The next bytes, valid until the next call. Empty at the end.
  using Source = std::function<Task<Result<std::string_view>>()>;
  enum class Type : uint8_t { kFile, kFolder, kSymlink, kHardLink, kOther };
  struct Entry {
    Type type = Type::kOther;
    std::string path;  // As written, like `link`.
    std::string link;
    uint32_t mode = 0;
    int64_t modified = 0;
    uint64_t size = 0;
  };

  explicit TarReader(Source source) : source_(std::move(source)) {}

  // Skips what is unread of the last entry. Nothing at the archive's closing mark.
  Task<Result<std::optional<Entry>>> next();
  // More of the entry's content, valid until the next call. Empty at its end.
  Task<Result<std::string_view>> read();

 private:
  Task<Result<std::string_view>> take(uint64_t most);
  Task<Result<std::string>> take_exactly(size_t count);

  Source source_;
  std::string_view pending_;
  uint64_t content_left_ = 0;
  uint64_t padding_left_ = 0;
};

}  // namespace sandbar::agent

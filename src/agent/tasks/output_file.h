#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/file.h"

namespace sandbar::tasks {

// One stream of a task's output. Of too much it keeps the start and the end, where results tend to
// be, with a line between them that says what is missing.
class OutputFile {
 public:
  static constexpr uint64_t kHeadBytes = uint64_t{64} << 20U;
  static constexpr size_t kTailBytes = size_t{64} << 10U;

  static Result<OutputFile> create(const Path& path);

  void append(std::string_view bytes);
  // Writes the end, if anything has been held back.
  void flush();
  [[nodiscard]] int descriptor() const { return file_.get(); }
  // Why output has been lost, if the disk is the cause.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }

 private:
  explicit OutputFile(Fd file) : file_(std::move(file)) {}
  void write(std::string_view bytes);

  Fd file_;
  uint64_t seen_ = 0;
  bool flushed_ = false;
  std::string tail_;
  std::string trouble_;
};

}  // namespace sandbar::tasks

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "base/error.h"

struct archive;
struct archive_entry;

namespace sandbar::node::images {

// Gives the next bytes of a stream, which last until the next call. Empty at the end.
using Source = std::function<Result<std::string_view>()>;

// Calls `source` until it ends.
Result<> drain(const Source& source);

// The bytes of `source`, without their gzip, zstd, xz or bzip2 compression if they have any.
// Fails with kTooLarge past `limit` bytes.
Source decompress(Source source, uint64_t limit);

// libarchive's reader, with its failures as Errors.
class ArchiveReader {
 public:
  enum class Format : std::uint8_t { kTar, kCompressedStream };

  struct Block {
    std::string_view bytes;  // Empty at the end of the entry.
    int64_t offset = 0;      // Jumps over the holes of a sparse file.
  };

  explicit ArchiveReader(Format format);
  ArchiveReader(const ArchiveReader&) = delete;
  ArchiveReader& operator=(const ArchiveReader&) = delete;
  ~ArchiveReader();

  Result<> open(Source source);
  // Seeks over the contents of entries that are not read.
  Result<> open(int fd);

  // Null after the last. An entry lasts until the next call.
  Result<archive_entry*> next_entry();
  Result<Block> next_block();
  // How far into the stream the reader is.
  [[nodiscard]] uint64_t position() const;

 private:
  [[nodiscard]] Error failure() const;

  archive* archive_;
  Source source_;
  std::optional<Error> source_error_;
};

}  // namespace sandbar::node::images

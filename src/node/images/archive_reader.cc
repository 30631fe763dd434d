#include "node/images/archive_reader.h"

#include <archive.h>

#include "base/text.h"

namespace sandbar::node::images {

Result<> drain(const Source& source) {
  for (;;) {
    TRY_ASSIGN(const std::string_view bytes, source());
    if (bytes.empty()) return {};
  }
}

Source decompress(Source source, uint64_t limit) {
  return [reader = std::make_shared<ArchiveReader>(ArchiveReader::Format::kCompressedStream),
          source = std::move(source), limit, total = uint64_t{0},
          ended = false]() mutable -> Result<std::string_view> {
    if (source) {
      TRY(reader->open(std::exchange(source, nullptr)));
      TRY_ASSIGN(const archive_entry* entry, reader->next_entry());
      ended = entry == nullptr;
    }
    if (ended) return std::string_view();
    TRY_ASSIGN(const auto block, reader->next_block());
    ended = block.bytes.empty();
    total += block.bytes.size();
    if (total > limit) return fail(Code::kTooLarge, "larger than {} bytes uncompressed", limit);
    return block.bytes;
  };
}

ArchiveReader::ArchiveReader(Format format) : archive_(archive_read_new()) {
  if (archive_ == nullptr) throw std::bad_alloc();
  archive_read_support_format_empty(archive_);
  if (format == Format::kTar) {
    archive_read_support_format_tar(archive_);
    return;
  }
  archive_read_support_format_raw(archive_);
  archive_read_support_filter_gzip(archive_);
  archive_read_support_filter_zstd(archive_);
  archive_read_support_filter_xz(archive_);
  archive_read_support_filter_bzip2(archive_);
}

ArchiveReader::~ArchiveReader() { archive_read_free(archive_); }

Result<> ArchiveReader::open(Source source) {
  source_ = std::move(source);
  const auto pull = [](archive*, void* context, const void** data) -> la_ssize_t {
    auto& self = *static_cast<ArchiveReader*>(context);
    const auto bytes = self.source_();
    if (!bytes) {
      self.source_error_ = bytes.error();
      return ARCHIVE_FATAL;
    }
    *data = bytes->data();
    return std::ssize(*bytes);
  };
  if (archive_read_open(archive_, this, nullptr, pull, nullptr) != ARCHIVE_OK) return failure();
  return {};
}

Result<> ArchiveReader::open(int fd) {
  if (archive_read_open_fd(archive_, fd, 4096) != ARCHIVE_OK) return failure();
  return {};
}

Result<archive_entry*> ArchiveReader::next_entry() {
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(archive_, &entry);
  if (status == ARCHIVE_EOF && !source_error_) return static_cast<archive_entry*>(nullptr);
  // A name that is not ASCII draws a warning in the C locale, and arrives byte for byte.
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return failure();
  return entry;
}

Result<ArchiveReader::Block> ArchiveReader::next_block() {
  const void* data = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  while (size == 0) {
    const int status = archive_read_data_block(archive_, &data, &size, &offset);
    if (status == ARCHIVE_EOF && !source_error_) return Block{};
    if (status != ARCHIVE_OK) return failure();
  }
  return Block{.bytes = {static_cast<const char*>(data), size}, .offset = offset};
}

uint64_t ArchiveReader::position() const { return archive_filter_bytes(archive_, 0); }

Error ArchiveReader::failure() const {
  if (source_error_) return *source_error_;
  const char* reason = archive_error_string(archive_);
  return fail(Code::kInvalid, "damaged, or not a tar archive: {}",
              quote(reason != nullptr ? reason : "it ends early"));
}

}  // namespace sandbar::node::images

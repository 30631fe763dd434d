#include "agent/tar_reader.h"

#include <algorithm>
#include <limits>

namespace sandbar::agent {
namespace {

constexpr size_t kTarBlock = 512;
constexpr int kMostExtensionsOfAnEntry = 8;
constexpr uint64_t kLargestTarNumber = std::numeric_limits<int64_t>::max() >> 8U;

struct TarField {
  size_t offset;
  size_t size;

  [[nodiscard]] std::string_view raw(std::string_view block) const {
    return block.substr(offset, size);
  }
  [[nodiscard]] std::string_view text(std::string_view block) const {
    return cut(raw(block), '\0').first;
  }
  // Octal, or base 256 after a high bit.
  [[nodiscard]] std::optional<uint64_t> number(std::string_view block) const {
    uint64_t value = 0;
    if (block[offset] == '\x80') {
      for (const unsigned char byte : raw(block).substr(1)) {
        if (value > kLargestTarNumber) return std::nullopt;
        value = value << 8U | byte;
      }
      return value;
    }
    for (const char digit : trim(text(block))) {
      if (digit < '0' || digit > '7') return std::nullopt;
      value = value * 8 + (digit - '0');
    }
    return value;
  }
};
constexpr TarField kTarName{0, 100};
constexpr TarField kTarMode{100, 8};
constexpr TarField kTarSize{124, 12};
constexpr TarField kTarTime{136, 12};
constexpr TarField kTarChecksum{148, 8};
constexpr TarField kTarType{156, 1};
constexpr TarField kTarLink{157, 100};
constexpr TarField kTarMagic{257, 6};
constexpr TarField kTarPrefix{345, 155};

Error damaged_tar(std::string_view why) {
  return fail(Code::kInvalid, "the upload is no whole tar archive: {}", why);
}

uint64_t padding_after(uint64_t size) { return (kTarBlock - size % kTarBlock) % kTarBlock; }

TarReader::Type tar_type(char flag) {
  using enum TarReader::Type;
  if (flag == '0' || flag == '\0' || flag == '7') return kFile;
  if (flag == '1') return kHardLink;
  if (flag == '2') return kSymlink;
  return flag == '5' ? kFolder : kOther;
}

Result<TarReader::Entry> parse_tar_header(std::string_view block) {
  uint64_t sum = ' ' * kTarChecksum.size;
  for (const unsigned char byte : block) sum += byte;
  for (const unsigned char byte : kTarChecksum.raw(block)) sum -= byte;
  if (kTarChecksum.number(block) != sum) return damaged_tar("a header has the wrong checksum");
  const std::optional<uint64_t> size = kTarSize.number(block);
  const std::optional<uint64_t> mode = kTarMode.number(block);
  if (!size || !mode) return damaged_tar("a header has a size or mode that is no number");
  TarReader::Entry entry{.type = tar_type(kTarType.raw(block)[0]),
                         .path = std::string(kTarName.text(block)),
                         .link = std::string(kTarLink.text(block)),
                         .mode = static_cast<uint32_t>(*mode & 07777U),
                         .modified = static_cast<int64_t>(kTarTime.number(block).value_or(0)),
                         .size = *size};
  // GNU's format, whose magic ends in a space, keeps other things there.
  if (kTarMagic.text(block) == "ustar" && !kTarPrefix.text(block).empty()) {
    entry.path = fmt::format("{}/{}", kTarPrefix.text(block), entry.path);
  }
  return entry;
}

// Each is "<its length> <key>=<value>\n".
Result<> read_pax_records(std::string_view text, StringMap& records) {
  while (!text.empty()) {
    const std::string_view digits = cut(text, ' ').first;
    const size_t length = parse_number<size_t>(digits).value_or(0);
    if (length < digits.size() + 2 || length > text.size() || text[length - 1] != '\n') {
      return damaged_tar("an extended header is malformed");
    }
    const auto [key, value] = cut(text.substr(digits.size() + 1, length - digits.size() - 2), '=');
    records[std::string(key)] = value;
    text.remove_prefix(length);
  }
  return {};
}

Result<> apply_pax_records(const StringMap& records, TarReader::Entry& entry) {
  for (const auto& [key, value] : records) {
    if (key == "path") entry.path = value;
    if (key == "linkpath") entry.link = value;
    if (key == "mtime") entry.modified = parse_number<int64_t>(cut(value, '.').first).value_or(0);
    if (key.starts_with("GNU.sparse.")) entry.type = TarReader::Type::kOther;
    if (key != "size") continue;
    const std::optional<uint64_t> size = parse_number<uint64_t>(value);
    if (!size) return damaged_tar("an extended header has a size that is no number");
    entry.size = *size;
  }
  return {};
}

}  // namespace

Task<Result<std::optional<TarReader::Entry>>> TarReader::next() {
  StringMap records;
  for (int extensions = 0; extensions <= kMostExtensionsOfAnEntry; ++extensions) {
    while (content_left_ > 0) CO_TRY(co_await read());
    CO_TRY(co_await take_exactly(std::exchange(padding_left_, 0)));
    CO_TRY_ASSIGN(const std::string block, co_await take_exactly(kTarBlock));
    if (block.find_first_not_of('\0') == std::string::npos) co_return std::optional<Entry>();
    CO_TRY_ASSIGN(Entry entry, parse_tar_header(block));
    const char flag = kTarType.raw(block)[0];
    if (std::string_view("xgLK").find(flag) == std::string_view::npos) {
      CO_TRY(apply_pax_records(records, entry));
      content_left_ = entry.type == Type::kFolder ? 0 : entry.size;
      padding_left_ = padding_after(content_left_);
      co_return std::optional(std::move(entry));
    }
    if (entry.size > kMostExtensionBytes) co_return damaged_tar("an extended header is too large");
    CO_TRY_ASSIGN(const std::string text, co_await take_exactly(entry.size));
    padding_left_ = padding_after(entry.size);
    if (flag == 'x') CO_TRY(read_pax_records(text, records));
    if (flag == 'L') records["path"] = cut(text, '\0').first;
    if (flag == 'K') records["linkpath"] = cut(text, '\0').first;
  }
  co_return damaged_tar("an entry has too many extended headers");
}

Task<Result<std::string_view>> TarReader::read() {
  if (content_left_ == 0) co_return std::string_view();
  CO_TRY_ASSIGN(const std::string_view piece, co_await take(content_left_));
  content_left_ -= piece.size();
  co_return piece;
}

Task<Result<std::string_view>> TarReader::take(uint64_t most) {
  if (pending_.empty()) {
    CO_TRY_ASSIGN(pending_, co_await source_());
    if (pending_.empty()) co_return damaged_tar("it ends too soon");
  }
  const std::string_view piece = pending_.substr(0, most);
  pending_.remove_prefix(piece.size());
  co_return piece;
}

Task<Result<std::string>> TarReader::take_exactly(size_t count) {
  std::string bytes;
  while (bytes.size() < count) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await take(count - bytes.size()));
    bytes += piece;
  }
  co_return bytes;
}

}  // namespace sandbar::agent

#include "agent/tar_reader.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "support/virtual_executor.h"

namespace sandbar::agent {
namespace {

std::string tar_member(std::string_view name, char type, std::string_view content) {
  std::string header(512, '\0');
  header.replace(0, name.size(), name);
  header.replace(124, 11, fmt::format("{:011o}", content.size()));
  header.replace(148, 8, 8, ' ');
  header[156] = type;
  unsigned sum = 0;
  for (const unsigned char byte : header) sum += byte;
  header.replace(148, 7, fmt::format("{:07o}", sum));
  return header + std::string(content) + std::string((512 - content.size() % 512) % 512, '\0');
}

// Every name is in an extended header.
std::string tar_of(const StringMap& files) {
  std::string archive;
  for (const auto& [name, content] : files) {
    archive += tar_member("", 'x', fmt::format("{:05} path={}\n", name.size() + 12, name));
    archive += tar_member("short", '0', content);
  }
  return archive + std::string(512, '\0');
}

struct TarPieces {
  std::string_view rest;
  size_t size;

  Task<Result<std::string_view>> next() {
    const std::string_view piece = rest.substr(0, size);
    rest.remove_prefix(piece.size());
    co_return piece;
  }
};

Task<Result<StringMap>> read_tar(std::string_view archive, size_t piece_size) {
  TarPieces pieces{archive, piece_size};
  TarReader reader([&pieces] { return pieces.next(); });
  for (StringMap files;;) {
    CO_TRY_ASSIGN(const auto entry, co_await reader.next());
    if (!entry) co_return files;
    for (std::string_view piece = " "; !piece.empty(); files[entry->path] += piece) {
      CO_TRY_ASSIGN(piece, co_await reader.read());
    }
  }
}

RC_GTEST_PROP(TarReader, ReadsWhatWasWrittenInAnyPieces,
              (const std::map<std::string, std::string>& given)) {
  const StringMap files(given.begin(), given.end());
  const auto read = VirtualExecutor().finish(read_tar(tar_of(files), *rc::gen::inRange(50, 2000)));
  RC_ASSERT(read.has_value());
  RC_ASSERT(*read == files);
}

RC_GTEST_PROP(TarReader, NoticesAnyCutAndSurvivesAnyDamage, ()) {
  std::string archive = tar_of({{"a", std::string(600, 'x')}, {"b", ""}});
  const size_t at = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, archive.size()));
  RC_ASSERT(
      VirtualExecutor().finish(read_tar(archive.substr(0, at), 700)).failed_with(Code::kInvalid));
  archive[at] = *rc::gen::arbitrary<char>();
  const auto read = VirtualExecutor().finish(read_tar(archive, 700));
  RC_ASSERT((read ? read->size() <= 2U : read.failed_with(Code::kInvalid)));
}

}  // namespace
}  // namespace sandbar::agent

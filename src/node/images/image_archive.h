#pragma once

#include <map>
#include <string>

#include "base/file.h"
#include "node/images/archive_reader.h"

namespace sandbar::node::images {

// Told what part of a job is done, from 0 to 1.
using Meter = std::function<void(double)>;

// The files of an image's tar archive, read in place and in any order.
class ImageArchive {
 public:
  struct Member {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  // A compressed archive is first written out to `scratch`, up to `limit` bytes.
  static Result<ImageArchive> open(Fd file, const Path& scratch, uint64_t limit,
                                   const Meter& meter);

  // Follows the links by which archives list one layer twice.
  [[nodiscard]] Result<Member> find(std::string_view name) const;
  // Must not outlive this.
  [[nodiscard]] Source stream(Member member, Meter meter = {}) const;
  // All of an index, a manifest or a configuration.
  [[nodiscard]] Result<std::string> read_document(std::string_view name) const;

 private:
  explicit ImageArchive(Fd file) : file_(std::move(file)) {}
  Result<> list_members();

  Fd file_;
  std::map<std::string, Member> members_;
  std::map<std::string, std::string> links_;
};

}  // namespace sandbar::node::images

#pragma once

#include <map>
#include <string>

#include "controllers/context.h"
#include "manager/router.h"
#include "store/blobs/blob_store.h"

namespace sandbar::manager {

// The archives of COPY steps, for each team apart. They are kept as they came, and opened only
// inside a build's sandbox.
class BuildUploads {
 public:
  static constexpr uint64_t kMostBytes = uint64_t{4} << 30U;
  static constexpr uint64_t kMostBytesOfATeam = uint64_t{20} << 30U;
  static constexpr size_t kMostOfATeam = 10'000;
  static constexpr size_t kMostAtOnceOfATeam = 256;
  static constexpr Duration kKeptFor = std::chrono::days(7);
  static constexpr Duration kLinkTime = 2h;
  static constexpr Duration kUploadTime = 1h;
  static constexpr std::string_view kFolder = "builds/uploads";

  // `has_room` says why nothing more should be stored, if so.
  BuildUploads(const Context& context, BlobStore& blobs, std::function<Result<>()> has_room,
               Router& router);

  // {present, url} for `hash`, which is the client's own name for the content.
  Task<Result<Json>> offer(const Request& request, std::string team, std::string hash);
  static std::string key_of(std::string_view team, std::string_view hash);
  // How much an archive of that size may unpack to. More is taken for a bomb.
  static uint64_t unpacked_limit(uint64_t size);

 private:
  struct Load {
    size_t uploads = 0;
    uint64_t bytes = 0;
  };

  Task<Reply> receive(Request& request);
  Task<Result<>> store(net::Exchange& exchange, std::string key, uint64_t size);
  Task<Result<>> make_room(std::string team, uint64_t wanted);
  [[nodiscard]] std::string signature_of(std::string_view place, std::string_view expiry) const;

  Context context_;
  BlobStore& blobs_;
  std::function<Result<>()> has_room_;
  std::map<std::string, Load> under_way_;  // By team.
};

}  // namespace sandbar::manager

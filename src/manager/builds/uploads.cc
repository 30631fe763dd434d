#include "manager/builds/uploads.h"

#include <algorithm>

#include "base/digest.h"
#include "base/encoding.h"

namespace sandbar::manager {
namespace {

// Longer than a build may wait and then run, so that it still finds what it was told is present.
constexpr Duration kUploadMargin = 6h;

std::string upload_place(std::string_view team, std::string_view hash) {
  return fmt::format("{}/{}", team, to_hex(sha256(hash)));
}

std::string origin_of_request(const Request& request) {
  const net::Headers& headers = request.head().headers;
  const bool secure = request.secure || headers.get("X-Forwarded-Proto").starts_with("https");
  return fmt::format("{}://{}{}", secure ? "https" : "http", headers.get("Host"),
                     request.prefixed ? "/kruise/api" : "");
}

}  // namespace

BuildUploads::BuildUploads(const Context& context, BlobStore& blobs,
                           std::function<Result<>()> has_room, Router& router)
    : context_(context), blobs_(blobs), has_room_(std::move(has_room)) {
  router.add({"PUT", "/template-uploads/*/*", Access::kOpen,
              std::bind_front(&BuildUploads::receive, this), true});
}

std::string BuildUploads::key_of(std::string_view team, std::string_view hash) {
  return fmt::format("{}/{}", kFolder, upload_place(team, hash));
}

uint64_t BuildUploads::unpacked_limit(uint64_t size) {
  return std::clamp(100 * size, uint64_t{128} << 20U, 2 * kMostBytes);
}

std::string BuildUploads::signature_of(std::string_view place, std::string_view expiry) const {
  return context_.vault.derive(fmt::format("build upload {}", place), expiry);
}

Task<Result<Json>> BuildUploads::offer(const Request& request, std::string team, std::string hash) {
  const Result<BlobInfo> stored = co_await blobs_.stat(key_of(team, hash));
  if (!stored.failed_with(Code::kNotFound)) CO_TRY(stored);
  const Time now = context_.executor.now();
  const std::string place = upload_place(team, hash);
  const std::string expiry = std::to_string((now + kLinkTime).time_since_epoch() / 1s);
  co_return Json(JsonObject{
      {"present", stored && now < stored->modified + kKeptFor - kUploadMargin},
      {"url",
       fmt::format("{}/template-uploads/{}?expires={}&signature={}", origin_of_request(request),
                   place, expiry, signature_of(place, expiry))}});
}

Task<Reply> BuildUploads::receive(Request& request) {
  const net::RequestHead& head = request.head();
  const std::string& team = request.arguments.at(0);
  const std::string place = fmt::format("{}/{}", team, request.arguments.at(1));
  const std::string expiry = head.parameter("expires").value_or("");
  if (!secrets_equal(head.parameter("signature").value_or(""), signature_of(place, expiry)) ||
      team.find('/') != std::string::npos) {
    co_return fail(Code::kForbidden, "the upload's signature is missing or wrong");
  }
  if (context_.executor.now().time_since_epoch() / 1s > parse_number<int64_t>(expiry)) {
    co_return fail(Code::kForbidden, "the upload's link has expired: ask for another");
  }
  const auto size = parse_number<uint64_t>(head.headers.get("Content-Length"));
  if (!size) co_return refusal(request, 411, "an upload needs a Content-Length");
  if (*size > kMostBytes) {
    co_return fail(Code::kTooLarge, "an upload has at most {} GiB", kMostBytes >> 30U);
  }
  CO_TRY(has_room_());
  Load& load = under_way_[team];
  if (load.uploads >= kMostAtOnceOfATeam) {
    co_return fail(Code::kExhausted, "the team has {} uploads under way", kMostAtOnceOfATeam);
  }
  ++load.uploads;
  load.bytes += *size;
  const Subscription counted([this, &load, &team, size] {
    load.bytes -= *size;
    if (--load.uploads == 0) under_way_.erase(team);
  });
  CO_TRY(co_await make_room(team, load.bytes));
  CO_TRY(
      co_await with_timeout(context_.executor, kUploadTime, "receive the upload",
                            store(request.exchange, fmt::format("{}/{}", kFolder, place), *size)));
  co_return net::Response{.status = 200};
}

Task<Result<>> BuildUploads::store(net::Exchange& exchange, std::string key, uint64_t size) {
  CO_TRY_ASSIGN(const auto writer, co_await blobs_.create(std::move(key)));
  for (uint64_t received = 0;;) {
    const Result<std::string_view> piece = co_await exchange.read();
    if (piece) received += piece->size();
    if (!piece || received > size || (piece->empty() && received < size)) {
      co_return fail(Code::kInvalid, "the upload does not have the {} bytes that it declared",
                     size);
    }
    if (piece->empty()) co_return co_await writer->commit();
    CO_TRY(co_await writer->write(*piece));
  }
}

// The oldest go first. A build that still wanted one fails, and says to run it again.
Task<Result<>> BuildUploads::make_room(std::string team, uint64_t wanted) {
  if (wanted > kMostBytesOfATeam) {
    co_return fail(Code::kExhausted, "the team has {} GiB of uploads under way",
                   kMostBytesOfATeam >> 30U);
  }
  CO_TRY_ASSIGN(std::vector<BlobInfo> stored,
                co_await blobs_.list(fmt::format("{}/{}", kFolder, team), "", 2 * kMostOfATeam));
  std::ranges::sort(stored, std::greater(), &BlobInfo::modified);
  size_t count = 1;
  for (const BlobInfo& one : stored) {
    wanted += one.size;
    if (++count > kMostOfATeam || wanted > kMostBytesOfATeam)
      CO_TRY(co_await blobs_.remove(one.key));
  }
  co_return Result<>();
}

}  // namespace sandbar::manager

#include <unistd.h>

#include "agent/body.h"
#include "agent/bounds.h"
#include "agent/metadata.h"
#include "agent/multipart.h"
#include "agent/reply.h"
#include "agent/transfer.h"
#include "agent/tree.h"

namespace sandbar::agent {
namespace {

// The files of one request, written one after another. They are written in place, so that links,
// modes and open descriptors hold. A new file that is left unfinished is removed.
class Destination {
 public:
  Destination(const Account& owner, const Resolver& resolve, StringMap metadata)
      : owner_(owner), resolve_(resolve), metadata_(std::move(metadata)) {}
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  ~Destination() {
    if (file_ && created_) ::unlink(path_.c_str());
  }

  Result<> begin(std::string_view path) {
    if (path.empty()) return fail(Code::kInvalid, "the upload has no path and no filename");
    if (written_.size() >= kMaxFilesPerUpload) {
      return fail(Code::kTooLarge, "an upload has at most {} files", kMaxFilesPerUpload);
    }
    TRY_ASSIGN(path_, resolve_(path));
    struct stat status{};
    created_ = ::lstat(path_.c_str(), &status) != 0;
    if (created_) TRY(make_parents(path_, owner_));
    // With fs.protected_regular, even root may not give O_CREAT for another's file in /tmp.
    auto opened = open_regular(path_, O_WRONLY | O_TRUNC);
    if (opened.failed_with(Code::kNotFound))
      opened = open_regular(path_, O_WRONLY | O_CREAT | O_TRUNC);
    TRY_ASSIGN(file_, std::move(opened));
    return in_context(give_to(owner_, file_.get()));
  }

  // These two do nothing between files.
  Result<> write(std::string_view bytes) {
    return file_ ? in_context(write_all(file_.get(), bytes)) : Result<>();
  }
  Result<> end() {
    if (!file_) return {};
    TRY(in_context(replace_metadata(file_.get(), metadata_)));
    file_ = {};
    JsonObject entry{{"name", base_name(path_)}, {"path", path_}, {"type", "file"}};
    if (!metadata_.empty()) entry["metadata"] = json_of(metadata_);
    written_.push_back(to_json(entry));
    return {};
  }

  [[nodiscard]] bool empty() const { return written_.empty(); }
  [[nodiscard]] std::string summary() const { return "[" + join(written_, ",") + "]"; }

 private:
  Result<> in_context(const Result<>& result) const {
    return result ? result : result.error().within(quote(path_));
  }

  const Account& owner_;
  const Resolver& resolve_;
  StringMap metadata_;
  std::string path_;
  Fd file_;
  bool created_ = false;
  std::vector<std::string> written_;
};

Task<Result<>> receive_bytes(Body& body, Destination& destination, std::string path) {
  // Read first, so that a body which is wrong from the start spares the old file.
  CO_TRY_ASSIGN(std::string_view piece, co_await body.read());
  CO_TRY(destination.begin(path));
  while (!piece.empty()) {
    CO_TRY(destination.write(piece));
    CO_TRY_ASSIGN(piece, co_await body.read());
  }
  co_return destination.end();
}

Result<> store_event(const MultipartParser::Event& event, Destination& destination,
                     const std::string& path) {
  using enum MultipartParser::Kind;
  if (event.kind == kData) return destination.write(event.data);
  if (event.kind == kPartEnd) return destination.end();
  if (event.kind != kPartBegin || event.name != "file") return {};
  if (path.empty()) return destination.begin(event.filename);
  if (destination.empty()) return destination.begin(path);
  return fail(Code::kInvalid, "several files cannot go to the one path {}", quote(path));
}

Task<Result<>> receive_form(Body& body, MultipartParser parser, Destination& destination,
                            std::string path) {
  for (;;) {
    CO_TRY_ASSIGN(const auto event, parser.next());
    CO_TRY(store_event(event, destination, path));
    const bool ended = event.kind == MultipartParser::Kind::kEnd;
    if (!ended && event.kind != MultipartParser::Kind::kNeedMore) continue;
    CO_TRY_ASSIGN(const std::string_view piece, co_await body.read());
    if (piece.empty() && ended) co_return {};
    if (piece.empty()) co_return fail(Code::kInvalid, "the form ends before its last boundary");
    parser.feed(piece);
  }
}

}  // namespace

Task<Result<>> upload(Executor& executor, net::Exchange& exchange, const Caller& caller) {
  const Resolver resolve = std::bind_front(&Caller::resolve, &caller);
  CO_TRY_ASSIGN(std::string summary,
                co_await receive_files(executor, exchange, caller.account, resolve));
  co_await reply(exchange, 200, std::move(summary));
  co_return {};
}

Task<Result<std::string>> receive_files(Executor& executor, net::Exchange& exchange,
                                        const Account& owner, const Resolver& resolve) {
  const net::RequestHead& request = exchange.request();
  CO_TRY_ASSIGN(StringMap metadata, requested_metadata(request.headers));
  CO_TRY_ASSIGN(Body body, Body::of(executor, exchange));
  Destination destination(owner, resolve, std::move(metadata));
  const std::string path = request.parameter("path").value_or("");
  const std::string_view content_type = request.headers.get("Content-Type");
  const std::string kind = to_lower(trim(cut(content_type, ';').first));
  if (kind == "application/octet-stream") {
    CO_TRY(co_await receive_bytes(body, destination, path));
  } else if (kind == "multipart/form-data") {
    CO_TRY_ASSIGN(auto parser, MultipartParser::for_content_type(content_type));
    CO_TRY(co_await receive_form(body, std::move(parser), destination, path));
  } else {
    co_return fail(Code::kInvalid,
                   "Content-Type must be multipart/form-data or application/octet-stream, not {}",
                   quote(kind));
  }
  if (destination.empty()) co_return fail(Code::kInvalid, R"(the form has no part named "file")");
  co_return destination.summary();
}

}  // namespace sandbar::agent

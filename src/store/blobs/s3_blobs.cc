#include "store/blobs/s3_blobs.h"

#include "base/digest.h"
#include "base/log.h"

namespace sandbar {
namespace {

constexpr size_t kS3PartBytes = size_t{8} << 20U;
constexpr size_t kMostS3Parts = 10'000;
constexpr size_t kS3KeysPerPage = 1000;

Task<Result<>> abort_upload(s3::Client& client, std::string object, std::string upload) {
  s3::Request request{"DELETE", std::move(object), {{"uploadId", std::move(upload)}}};
  const auto reply = co_await client.send(std::move(request));
  if (!reply && !reply.failed_with(Code::kNotFound)) co_return reply.error();
  co_return Result<>();
}

Task<> abort_upload_unasked(s3::Client& client, std::string object, std::string upload) {
  const Result<> aborted = co_await abort_upload(client, object, std::move(upload));
  if (!aborted) log::warn("parts of {} are left for later: {}", object, aborted.error().message);
}

// What fits in one part goes in one request.
class S3Writer final : public BlobWriter {
 public:
  S3Writer(s3::Client& client, TaskGroup& chores, std::string object)
      : client_(client), chores_(chores), object_(std::move(object)) {}
  ~S3Writer() override {
    if (!upload_.empty()) chores_.spawn(abort_upload_unasked(client_, object_, upload_));
  }

  Task<Result<>> write(std::string_view piece) override {
    CO_TRY(begin_step());
    while (!piece.empty()) {
      if (part_.size() == kS3PartBytes) CO_TRY(co_await send_part());
      const std::string_view taken = piece.substr(0, kS3PartBytes - part_.size());
      part_ += taken;
      digest_->update(taken);
      piece.remove_prefix(taken.size());
    }
    usable_ = true;
    co_return Result<>();
  }

  Task<Result<>> commit() override {
    CO_TRY(begin_step());
    if (upload_.empty()) {
      CO_TRY(co_await client_.send(put_held()));
      co_return Result<>();
    }
    CO_TRY(co_await send_part());
    const std::string body =
        fmt::format("<CompleteMultipartUpload>{}</CompleteMultipartUpload>", join(parts_, ""));
    s3::Request request{
        .method = "POST", .object = object_, .query = {{"uploadId", upload_}}, .body = body};
    CO_TRY(co_await send_of_upload(std::move(request)));
    upload_.clear();
    co_return Result<>();
  }

 private:
  // After a step that failed or was cancelled, the blob would have a gap.
  Result<> begin_step() {
    if (std::exchange(usable_, false)) return {};
    return fail(Code::kInvalid, "the write of {} has ended", object_);
  }

  s3::Request put_held() {
    s3::Request request{
        .method = "PUT", .object = object_, .body = part_, .body_digest = digest_->finish()};
    digest_ = std::make_unique<Sha256>();
    return request;
  }

  Task<Result<s3::Reply>> send_of_upload(s3::Request request) {
    auto reply = co_await client_.send(std::move(request));
    if (reply.failed_with(Code::kNotFound))
      co_return Error{Code::kUnavailable, reply.error().message};
    co_return reply;
  }

  Task<Result<>> send_part() {
    if (parts_.size() == kMostS3Parts) {
      co_return fail(Code::kTooLarge, "an object has at most {} MiB",
                     kMostS3Parts * (kS3PartBytes >> 20U));
    }
    if (upload_.empty()) {
      s3::Request begin{"POST", object_, {{"uploads", ""}}};
      CO_TRY_ASSIGN(const s3::Reply begun, co_await client_.send(std::move(begin)));
      upload_ = s3::text_of(begun.body, "UploadId");
      if (upload_.empty()) co_return fail(Code::kUnavailable, "the bucket gave no UploadId");
    }
    const std::string number = std::to_string(parts_.size() + 1);
    s3::Request request = put_held();
    request.query = {{"partNumber", number}, {"uploadId", upload_}};
    CO_TRY_ASSIGN(const s3::Reply reply, co_await send_of_upload(std::move(request)));
    parts_.push_back(fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", number,
                                 reply.head.headers.get("ETag")));
    part_.clear();
    co_return Result<>();
  }

  s3::Client& client_;
  TaskGroup& chores_;
  std::string object_;
  std::string upload_;
  std::vector<std::string> parts_;
  std::string part_;
  std::unique_ptr<Sha256> digest_ = std::make_unique<Sha256>();
  bool usable_ = true;
};

// A download that breaks off goes on from where it was, if the object is still the same.
class S3Reader final : public BlobReader {
 public:
  S3Reader(s3::Client& client, std::string object, uint64_t offset)
      : client_(client), object_(std::move(object)), offset_(offset) {}

  // False if the object has no byte at the offset.
  Task<Result<bool>> request() {
    s3::Request get{.object = object_, .streams = true};
    if (offset_ > 0) get.headers.add("Range", fmt::format("bytes={}-", offset_));
    if (!version_.empty()) get.headers.add("If-Match", version_);
    reply_.call.reset();
    CO_TRY_ASSIGN(reply_, co_await client_.send(std::move(get)));
    if (reply_.head.status == 416) co_return false;
    if (!reply_.head.length || (offset_ > 0 && reply_.head.status != 206)) {
      co_return fail(Code::kUnavailable, "the bucket does not send {} as asked", object_);
    }
    version_ = reply_.head.headers.get("ETag");
    size_ = offset_ + *reply_.head.length;
    co_return true;
  }

  void set_size(uint64_t size) { offset_ = size_ = size; }
  [[nodiscard]] uint64_t size() const override { return size_; }

  Task<Result<std::string_view>> read() override {
    for (int tries = 1; offset_ < size_; ++tries) {
      if (!reply_.call) co_return fail(Code::kUnavailable, "the download of {} has ended", object_);
      auto piece = co_await with_timeout(client_.executor(), client_.options().request_time,
                                         "await more", reply_.call->read());
      if (piece && !piece->empty()) {
        offset_ += piece->size();
        co_return piece;
      }
      if (tries == s3::Client::kMostTries || version_.empty()) {
        co_return fail(Code::kUnavailable, "the download of {} broke off: {}", object_,
                       piece ? "it is cut short" : piece.error().message);
      }
      CO_TRY(co_await request());
    }
    client_.recycle(reply_);
    co_return std::string_view();
  }

 private:
  s3::Client& client_;
  std::string object_;
  uint64_t offset_;
  uint64_t size_ = 0;
  std::string version_;
  s3::Reply reply_;
};

class S3Blobs final : public BlobStore {
 public:
  explicit S3Blobs(std::unique_ptr<s3::Client> client)
      : client_(std::move(client)), prefix_(client_->options().prefix + "/") {}

  Task<Result<std::unique_ptr<BlobWriter>>> create(std::string key) override {
    CO_TRY(check_blob_key(key));
    std::unique_ptr<BlobWriter> writer =
        std::make_unique<S3Writer>(*client_, chores_, prefix_ + key);
    co_return writer;
  }

  Task<Result<std::unique_ptr<BlobReader>>> open(std::string key, uint64_t offset) override {
    CO_TRY(check_blob_key(key));
    auto reader = std::make_unique<S3Reader>(*client_, prefix_ + key, offset);
    const Result<bool> has_more = co_await reader->request();
    if (has_more.failed_with(Code::kNotFound)) co_return missing(key);
    CO_TRY(has_more);
    if (!*has_more) {
      CO_TRY_ASSIGN(const BlobInfo blob, co_await stat(key));
      reader->set_size(blob.size);
    }
    co_return std::unique_ptr<BlobReader>(std::move(reader));
  }

  // By a listing, since the answer to HEAD does not tell a missing bucket from a missing object.
  Task<Result<BlobInfo>> stat(std::string key) override {
    CO_TRY(check_blob_key(key));
    CO_TRY_ASSIGN(const auto blobs, co_await list_prefix(key, "", 1));
    if (blobs.empty() || blobs.front().key != key) co_return missing(key);
    co_return blobs.front();
  }

  Task<Result<std::vector<BlobInfo>>> list(std::string folder, std::string after,
                                           size_t limit) override {
    CO_TRY(check_blob_key(folder));
    co_return co_await list_prefix(folder + "/", std::move(after), limit);
  }

  Task<Result<>> remove(std::string key) override {
    CO_TRY(check_blob_key(key));
    s3::Request request{"DELETE", prefix_ + key};
    const auto reply = co_await client_->send(std::move(request));
    if (!reply && !reply.failed_with(Code::kNotFound)) co_return reply.error();
    co_return Result<>();
  }

  // A thousand at a time. Not by prefix, which MinIO takes for a whole key.
  Task<Result<>> sweep(Time time) override {
    s3::Request request{.query = {{"uploads", ""}}};
    CO_TRY_ASSIGN(const s3::Reply reply, co_await client_->send(std::move(request)));
    for (const std::string_view upload : s3::elements(reply.body, "Upload")) {
      const std::string object = s3::text_of(upload, "Key");
      const Result<Time> begun = parse_time(s3::text_of(upload, "Initiated"));
      if (!object.starts_with(prefix_) || !begun || *begun >= time) continue;
      CO_TRY(co_await abort_upload(*client_, object, s3::text_of(upload, "UploadId")));
    }
    co_return Result<>();
  }

 private:
  static Error missing(std::string_view key) {
    return fail(Code::kNotFound, "the store has no {}", key);
  }

  Task<Result<std::vector<BlobInfo>>> list_prefix(std::string prefix, std::string after,
                                                  size_t limit) {
    std::vector<BlobInfo> blobs;
    // Some servers refuse to start outside the prefix.
    if (after > prefix && !after.starts_with(prefix)) co_return blobs;
    s3::Request request{.query = {{"list-type", "2"}, {"prefix", prefix_ + prefix}}};
    if (after.starts_with(prefix)) request.query["start-after"] = prefix_ + after;
    while (blobs.size() < limit) {
      request.query["max-keys"] = std::to_string(std::min(limit - blobs.size(), kS3KeysPerPage));
      CO_TRY_ASSIGN(const s3::Reply reply, co_await client_->send(request));
      if (s3::elements(reply.body, "IsTruncated").empty()) {
        co_return fail(Code::kUnavailable, "the bucket's answer is no listing");
      }
      for (const std::string_view item : s3::elements(reply.body, "Contents")) {
        const std::string object = s3::text_of(item, "Key");
        const Result<Time> modified = parse_time(s3::text_of(item, "LastModified"));
        if (!object.starts_with(prefix_) || object.ends_with('/')) continue;
        blobs.push_back({object.substr(prefix_.size()),
                         parse_number<uint64_t>(s3::text_of(item, "Size")).value_or(0),
                         modified ? *modified : Time()});
      }
      std::string next = s3::text_of(reply.body, "NextContinuationToken");
      if (next.empty() || next == request.query["continuation-token"]) break;
      request.query["continuation-token"] = std::move(next);
    }
    co_return blobs;
  }

  std::unique_ptr<s3::Client> client_;
  std::string prefix_;
  TaskGroup chores_;
};

}  // namespace

Result<std::unique_ptr<BlobStore>> open_s3_blobs(net::Loop& loop, s3::Options options) {
  TRY_ASSIGN(auto client, s3::Client::make(loop, std::move(options)));
  return std::unique_ptr<BlobStore>(std::make_unique<S3Blobs>(std::move(client)));
}

}  // namespace sandbar

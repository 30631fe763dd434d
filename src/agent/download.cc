#include <unistd.h>

#include "agent/bounds.h"
#include "agent/folder.h"
#include "agent/range.h"
#include "agent/reply.h"
#include "agent/transfer.h"
#include "agent/waits.h"

namespace sandbar::agent {
namespace {

struct Source {
  Fd file;
  uint64_t size = 0;
  std::string version;
  // A small file is read ahead, because those of /proc and /sys do not know their size.
  std::optional<std::string> content;
};

Result<Source> open_source(const std::string& path) {
  auto file = open_regular(path, O_RDONLY);
  if (!file && (file.error().os_error == ENOENT || file.error().os_error == ENOTDIR)) {
    return fail(Code::kNotFound, "path {} does not exist", quote(path));
  }
  Source source;
  TRY_ASSIGN(source.file, std::move(file));
  struct stat status{};
  if (::fstat(source.file.get(), &status) != 0) return os_fail("stat {}", quote(path));
  source.size = status.st_size;
  if (source.size <= kFileChunkBytes) {
    auto content = read_all(source.file.get(), kMaxUnsizedFileBytes);
    if (!content) return content.error().within(quote(path));
    source.size = content->size();
    source.content = std::move(*content);
  }
  source.version = fmt::format(R"("{:x}-{:x}.{:x}-{:x}")", status.st_ino, status.st_mtim.tv_sec,
                               status.st_mtim.tv_nsec, source.size);
  return source;
}

// Ends without finish() if the file shrinks, so that the client sees that the body is incomplete.
Task<> send_range(Executor& executor, net::Exchange& exchange, int file, ByteRange range) {
  Pacer pacer(executor);
  std::string buffer(kFileChunkBytes, '\0');
  while (range.length > 0) {
    const ssize_t count = ::pread(file, buffer.data(), std::min(range.length, buffer.size()),
                                  static_cast<off_t>(range.offset));
    if (count <= 0) co_return;
    const Result<> sent = co_await exchange.write(std::string_view(buffer.data(), count));
    if (!sent) co_return;
    range = {range.offset + count, range.length - count};
    co_await pacer.breathe();
  }
  (void)co_await exchange.finish();
}

}  // namespace

Task<Result<>> download(Executor& executor, net::Exchange& exchange, const Caller& caller) {
  CO_TRY_ASSIGN(std::string path,
                caller.resolve(exchange.request().parameter("path").value_or("")));
  co_return co_await send_file(executor, exchange, std::move(path));
}

Task<Result<>> send_file(Executor& executor, net::Exchange& exchange, std::string path) {
  const net::RequestHead& request = exchange.request();
  CO_TRY_ASSIGN(const Source source, open_source(path));

  std::optional<ByteRange> part;
  if (!request.headers.has("If-Range") || request.headers.get("If-Range") == source.version) {
    part = select_range(request.headers.get("Range"), source.size);
  }
  if (part && part->length == 0) {
    net::Response refusal = net::error_response(416, "the range lies outside the file");
    refusal.headers.add("Content-Range", fmt::format("bytes */{}", source.size));
    co_await reply(exchange, std::move(refusal));
    co_return {};
  }

  // Never the file's own type: a sandbox's HTML must not run on an origin that others share.
  net::Response response{part ? 206 : 200, headers_of_type("application/octet-stream")};
  response.headers.add("Content-Disposition",
                       "inline; filename*=UTF-8''" + net::percent_encode(base_name(path)));
  response.headers.add("Accept-Ranges", "bytes");
  response.headers.add("ETag", source.version);
  const ByteRange range = part.value_or(ByteRange{0, source.size});
  if (part) {
    response.headers.add(
        "Content-Range",
        fmt::format("bytes {}-{}/{}", range.offset, range.offset + range.length - 1, source.size));
  }
  if (source.content) {
    response.body = source.content->substr(range.offset, range.length);
    co_await reply(exchange, std::move(response));
    co_return {};
  }
  CO_TRY(co_await exchange.start(response.status, std::move(response.headers), range.length));
  const ByteRange to_send = request.method == "HEAD" ? ByteRange() : range;
  co_await send_range(executor, exchange, source.file.get(), to_send);
  co_return {};
}

}  // namespace sandbar::agent

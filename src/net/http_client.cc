#include "net/http_client.h"

#include <array>

namespace sandbar::net {
namespace {

constexpr int kMaxInterimResponses = 8;
// Less would not pay for a pipe.
constexpr uint64_t kLeastPouredBytes = uint64_t{256} << 10U;

Task<Result<ResponseHead>> read_final_head(MessageReader& reader, std::string_view method) {
  const MessageKind kind = method == "HEAD" ? MessageKind::kResponseToHead : MessageKind::kResponse;
  for (int interim = 0; interim <= kMaxInterimResponses; ++interim) {
    CO_TRY_ASSIGN(MessageHead head, co_await reader.read_head(kind, Call::kHeadBytes));
    if (head.status >= 200 || head.status == 101) {
      co_return ResponseHead{head.status, std::move(head.headers), head.length};
    }
  }
  co_return fail(Code::kInvalid, "more than {} interim responses", kMaxInterimResponses);
}

// Reads a byte at a time, so that nothing is taken from the tunnel that follows a head.
class ByteByByte final : public Stream {
 public:
  explicit ByteByByte(Stream& inner) : inner_(inner) {}

  Task<Result<size_t>> read(std::span<char> buffer) override {
    return inner_.read(buffer.first(1));
  }
  Task<Result<>> write(std::string_view bytes) override { return inner_.write(bytes); }
  void close_write() override { inner_.close_write(); }

 private:
  Stream& inner_;
};

}  // namespace

Task<Result<Response>> round_trip(Stream& stream, RequestHead request, std::string_view body,
                                  size_t limit) {
  const std::string text = format_request_head(request, Framing::of(body.size()));
  const std::array<std::string_view, 2> pieces{text, body};
  const Result<> sent = co_await stream.write_pieces(pieces);

  const bool tunnel = request.method == "CONNECT";
  ByteByByte careful(stream);
  BufferedStream buffered(tunnel ? careful : stream);
  MessageReader reader(buffered);
  // A server that stopped reading may have said why.
  Result<ResponseHead> head = co_await read_final_head(reader, request.method);
  if (!head) co_return sent ? head.error() : sent.error();
  Response response{head->status, std::move(head->headers)};
  if (tunnel && response.status / 100 == 2) co_return response;
  CO_TRY_ASSIGN(response.body, co_await reader.read_all(limit));
  co_return response;
}

Call::Call(Executor& executor, Stream& stream, const RequestHead& request,
           std::optional<uint64_t> length)
    : method_(request.method), stream_(stream), reader_(stream_), writer_(executor, stream) {
  const Framing framing = Framing::of(length);
  writer_.start(format_request_head(request, framing), framing);
  writer_.flush_soon();
}

Task<Result<ResponseHead>> Call::response() { return read_final_head(reader_, method_); }

Task<Result<>> Call::pour_into(Exchange& exchange) {
  AsyncFd* socket = stream_.bare_socket();
  if (socket == nullptr || reader_.bytes_due() < kLeastPouredBytes) co_return {};
  stream_.ahead().release();
  CO_TRY_ASSIGN(const bool poured, co_await exchange.write_from(*socket, reader_.bytes_due()));
  if (poured) reader_.skip_body();
  co_return {};
}

bool Call::reusable() const {
  return writer_.finished() && reader_.done() && reader_.keep_alive() && stream_.ahead().empty();
}

}  // namespace sandbar::net

#include "executor/grpc.h"

#include <nghttp2/nghttp2.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "net/http.h"
#include "net/stream.h"

namespace sandbar::executor {
namespace {

constexpr size_t kMostGrpcReplyBytes = size_t{16} << 20U;
// Before each message: whether it is compressed, and its length.
constexpr size_t kGrpcPrefixBytes = 5;

struct GrpcCall {
  std::string unsent;
  std::string received;
  StringMap headers;  // Trailers too.
  bool closed = false;
};

std::string_view text_at(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

nghttp2_nv header_of(std::string_view name, std::string_view value) {
  // NOLINTBEGIN(cppcoreguidelines-pro-type-const-cast): nghttp2 copies them.
  return {reinterpret_cast<uint8_t*>(const_cast<char*>(name.data())),
          reinterpret_cast<uint8_t*>(const_cast<char*>(value.data())), name.size(), value.size(),
          NGHTTP2_NV_FLAG_NONE};
  // NOLINTEND(cppcoreguidelines-pro-type-const-cast)
}

ssize_t give_request(nghttp2_session* /*session*/, int32_t /*stream*/, uint8_t* buffer, size_t room,
                     uint32_t* flags, nghttp2_data_source* /*source*/, void* call) {
  std::string& unsent = static_cast<GrpcCall*>(call)->unsent;
  const size_t count = unsent.copy(reinterpret_cast<char*>(buffer), room);
  if (unsent.erase(0, count).empty()) *flags |= NGHTTP2_DATA_FLAG_EOF;
  return static_cast<ssize_t>(count);
}

int take_header(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/, const uint8_t* name,
                size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/,
                void* call) {
  static_cast<GrpcCall*>(call)->headers.emplace(text_at(name, name_size),
                                                text_at(value, value_size));
  return 0;
}

int take_data(nghttp2_session* /*session*/, uint8_t /*flags*/, int32_t /*stream*/,
              const uint8_t* data, size_t size, void* call) {
  std::string& received = static_cast<GrpcCall*>(call)->received;
  received += text_at(data, size);
  return received.size() > kMostGrpcReplyBytes ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

int take_close(nghttp2_session* /*session*/, int32_t /*stream*/, uint32_t /*error*/, void* call) {
  static_cast<GrpcCall*>(call)->closed = true;
  return 0;
}

using Http2Session = std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)>;

Result<Http2Session> begin_call(GrpcCall& call, std::string_view method) {
  nghttp2_session_callbacks* callbacks = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0) return fail(Code::kExhausted, "no memory");
  nghttp2_session_callbacks_set_on_header_callback(callbacks, take_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, take_data);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, take_close);
  nghttp2_session* made = nullptr;
  const int failure = nghttp2_session_client_new(&made, callbacks, &call);
  nghttp2_session_callbacks_del(callbacks);
  if (failure != 0) return fail(Code::kExhausted, "no memory");
  Http2Session session(made, nghttp2_session_del);
  const std::array headers{header_of(":method", "POST"),
                           header_of(":scheme", "http"),
                           header_of(":path", method),
                           header_of(":authority", "localhost"),
                           header_of("content-type", "application/grpc"),
                           header_of("te", "trailers")};
  const nghttp2_data_provider body{.read_callback = give_request};
  if (nghttp2_submit_settings(made, NGHTTP2_FLAG_NONE, nullptr, 0) != 0 ||
      nghttp2_submit_request(made, nullptr, headers.data(), headers.size(), &body, nullptr) < 0) {
    return fail(Code::kExhausted, "no memory");
  }
  return session;
}

Result<net::StreamPtr> connect_unix(net::Loop& loop, const Path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.native().size() >= sizeof address.sun_path) {
    return fail(Code::kInvalid, "{} is too long for a socket's path", quote(path.native()));
  }
  std::ranges::copy(path.native(), std::begin(address.sun_path));
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket ||
      ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return Error{Code::kUnavailable, os_fail("connect to {}", quote(path.native())).message};
  }
  return net::stream_of(loop, std::move(socket));
}

Result<std::string> reply_of(GrpcCall& call) {
  const std::string status = call.headers["grpc-status"];
  if (status == "0" && call.received.size() >= kGrpcPrefixBytes) {
    return call.received.substr(kGrpcPrefixBytes);
  }
  const auto message = net::percent_decode(call.headers["grpc-message"], /*plus_is_space=*/false);
  return Error{status == "5" ? Code::kNotFound : Code::kUnavailable,
               message && !message->empty() ? *message : "the call broke off"};
}

}  // namespace

Task<Result<std::string>> call_grpc(net::Loop& loop, Path socket, std::string method,
                                    std::string request) {
  GrpcCall call{.unsent = std::string(1, '\0')};
  for (const unsigned shift : {24U, 16U, 8U, 0U}) {
    call.unsent += static_cast<char>(request.size() >> shift);
  }
  call.unsent += request;
  CO_TRY_ASSIGN(const net::StreamPtr stream, connect_unix(loop, socket));
  CO_TRY_ASSIGN(const Http2Session session, begin_call(call, method));
  std::vector<char> buffer(size_t{16} << 10U);
  while (!call.closed) {
    const uint8_t* frames = nullptr;
    ssize_t size = nghttp2_session_mem_send(session.get(), &frames);
    if (size > 0) {
      CO_TRY(co_await stream->write(text_at(frames, size)));
      continue;
    }
    if (size == 0) {
      CO_TRY_ASSIGN(const size_t count, co_await stream->read(buffer));
      if (count == 0) break;
      size = nghttp2_session_mem_recv(session.get(),
                                      reinterpret_cast<const uint8_t*>(buffer.data()), count);
    }
    if (size < 0) {
      co_return fail(Code::kUnavailable, "HTTP/2: {}", nghttp2_strerror(static_cast<int>(size)));
    }
  }
  co_return reply_of(call);
}

}  // namespace sandbar::executor

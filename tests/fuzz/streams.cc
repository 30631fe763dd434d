// Parsers of what arrives in pieces.
#include "agent/frames.h"
#include "agent/multipart.h"
#include "net/http_parser.h"
#include "net/mux_frame.h"
#include "target.h"

namespace sandbar::fuzz {
namespace {

// The frames as they would be written, up to the first that is refused.
std::string frames_in(std::string_view input, size_t piece) {
  agent::FrameDecoder decoder(1000);
  std::string outline;
  while (!input.empty()) {
    decoder.feed(take(input, piece));
    for (auto frame = decoder.next(); !frame || frame->has_value(); frame = decoder.next()) {
      if (!frame) return outline;
      outline += agent::message_frame(**frame);
    }
  }
  return outline;
}

void fuzz_frames(std::string_view input) {
  require_same_in_pieces(input, frames_in);
  require(input.starts_with(frames_in(input, input.size())), "frames are read as they were sent");
}

std::string parts_in(std::string_view input, size_t piece) {
  using Kind = agent::MultipartParser::Kind;
  agent::MultipartParser parser("B");
  std::string outline;
  while (!input.empty()) {
    parser.feed(take(input, piece));
    for (auto next = parser.next(); !next || next->kind != Kind::kNeedMore; next = parser.next()) {
      if (!next) return "refused";
      if (next->kind == Kind::kEnd) return outline;
      if (next->kind == Kind::kData) {
        outline += next->data;
      } else {
        outline += fmt::format("<{} {}>", next->name, next->filename);
      }
    }
  }
  return "unfinished";
}

void fuzz_multipart(std::string_view input) {
  std::ignore = agent::MultipartParser::for_content_type(input);
  require_same_in_pieces(input, parts_in);
}

// Two readers that disagree on where a request ends could be made to see different requests.
std::string request_in(std::string_view input, size_t piece) {
  const auto parser = net::HttpParser::make(net::MessageKind::kRequest);
  std::string offered;
  std::string body;
  while (!parser->done()) {
    const auto step = parser->parse(offered);
    if (!step || (step->used == 0 && input.empty())) return "no request";
    body += step->body;
    offered.erase(0, step->used);
    if (step->used == 0) offered += take(input, piece);
  }
  const net::MessageHead& head = parser->head();
  require(head.headers.count("Content-Length") + head.headers.count("Transfer-Encoding") <= 1,
          "a request has one framing");
  require(head.length.value_or(body.size()) == body.size(), "a body has its stated length");
  std::string lines = head.method + head.target;
  for (const auto& [name, value] : head.headers.fields()) lines += name + value;
  require(lines.find_first_of("\r\n") == std::string::npos, "no field holds a line break");
  return fmt::format("{} {} {}", lines, body, offered.size() + input.size());
}

void fuzz_http(std::string_view input) { require_same_in_pieces(input, request_in); }

std::string mux_frames_in(std::string_view input, size_t piece) {
  net::MuxDecoder decoder;
  std::string outline;
  while (!input.empty()) {
    for (std::string_view bytes = take(input, piece); !bytes.empty();) {
      const auto frame = decoder.next(bytes);
      if (frame) net::append_mux_frame(outline, frame->type, frame->stream, frame->payload);
    }
  }
  return outline;
}

void fuzz_mux(std::string_view input) {
  require_same_in_pieces(input, mux_frames_in);
  const std::string written = mux_frames_in(input, input.size());
  require(mux_frames_in(written, written.size()) == written, "frames are read as they were sent");
}

}  // namespace

std::vector<Target> stream_targets() {
  std::string mux_frame;
  net::append_mux_frame(mux_frame, net::MuxType::kData, 1, "bytes");
  return {
      {"frames", fuzz_frames, {agent::message_frame("{}") + agent::message_frame("[1]")}},
      {"multipart",
       fuzz_multipart,
       {"a\r\n--B\r\nContent-Disposition: form-data; name=f; filename=\"a%22\\\"\"\r\n\r\n1\r\n"
        "--B \r\n\r\n2\r\n--B--",
        "multipart/form-data; boundary=\"B\""}},
      {"http",
       fuzz_http,
       {"POST /a HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nabGET",
        "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;a=\"b\"\r\nab\r\n0\r\nA: "
        "b\r\n\r\n"}},
      {"mux", fuzz_mux, {mux_frame + mux_frame}},
  };
}

}  // namespace sandbar::fuzz

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The frames of net/mux.h. They are set off by bytes that occur nowhere else, so a reader can join
// a stream at any point, and a frame that its writer never finished does no harm.
namespace sandbar::net {

inline constexpr size_t kMaxMuxPayloadBytes = size_t{32} << 10U;

enum class MuxType : std::uint8_t {
  kHello = 1,
  kWelcome,
  kOpen,
  kAccept,
  kData,
  kCredit,
  kFinish,
  kReset,
};

struct MuxFrame {
  MuxType type = MuxType::kHello;
  uint32_t stream = 0;
  std::string payload;
  bool operator==(const MuxFrame&) const = default;
};

void append_mux_frame(std::string& out, MuxType type, uint32_t stream, std::string_view payload);

// Numbers are big-endian, in four bytes.
std::string mux_number(uint32_t number);
// The one at the start of `bytes`.
std::optional<uint32_t> read_mux_number(std::string_view bytes);

class MuxDecoder {
 public:
  // Consumes `bytes` up to the end of the next frame, or all of them. Skips what lies between
  // frames, and frames that are cut short or too long.
  std::optional<MuxFrame> next(std::string_view& bytes);

 private:
  std::optional<MuxFrame> finish();

  bool inside_ = false;
  bool escaped_ = false;
  std::string body_;
};

}  // namespace sandbar::net

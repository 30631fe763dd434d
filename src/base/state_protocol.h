#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

// How a host that has no privilege on a pod's machine keeps the pod's state, through its agent.
// docs/cluster-state.md has the routes. All but kLivePrefix need the init secret.
namespace sandbar::state_protocol {

inline constexpr std::string_view kStatusPath = "/state";
inline constexpr std::string_view kFreezePath = "/state/freeze";
inline constexpr std::string_view kThawPath = "/state/thaw";
inline constexpr std::string_view kChangesPath = "/state/changes";

// A liveness probe of <kLivePrefix><scheme>/<port>/<path> passes while the pod is frozen, and is
// otherwise sent on to that port. An exec probe gets the same by following kUnlessFrozenOption.
inline constexpr std::string_view kLivePrefix = "/live/";
inline constexpr std::string_view kUnlessFrozenOption = "--unless-frozen";

// Of the records below. It is a checkpoint's format too, since they are stored as they come.
inline constexpr int kFormat = 1;
inline constexpr std::string_view kFormatHeader = "X-Sandbar-Format";

// Changes are a walk of the root filesystem, depth first, as records: a type, a size in four bytes,
// and that many bytes. Numbers are big-endian. The host knows only the last two types.
enum class Record : char {
  kAttribute = 'X',  // Name, NUL, value: an extended attribute of the entry that comes next.
  kFolder = 'D',     // Enters a changed folder. All that it holds is named before kLeave.
  kPassage = 'P',    // Enters an unchanged folder, on the way to a change.
  kLeave = 'U',
  kFile = 'F',  // What no kData after it covers is a hole.
  kData = 'B',  // An offset in eight bytes, and content.
  kSymlink = 'S',
  kHardLink = 'H',  // Name, NUL, the path of an earlier entry.
  kNode = 'N',      // A FIFO or a device.
  kKept = 'K',      // The name of what is as the image has it.
  kSpared = 'M',    // The name of what is not saved: a mount point or a socket.
  kFailure = '!',   // Three digits of an HTTP status, and a message. Nothing follows.
  kEnd = 'E',
};

inline constexpr size_t kRecordHeadBytes = 5;
inline constexpr size_t kMostRecordBytes = size_t{256} << 10U;

void append_number(std::string& bytes, uint64_t number, size_t width);
// Takes it off the front of `bytes`, which must hold `width` of them.
uint64_t take_number(std::string_view& bytes, size_t width);

void append_record(std::string& bytes, Record type, std::string_view payload = {});

class RecordDecoder {
 public:
  struct Item {
    Record type;
    std::string_view payload;  // Valid until the next feed().
  };

  void feed(std::string_view piece);
  // Nothing until a whole record has been fed.
  Result<std::optional<Item>> next();

 private:
  std::string bytes_;
  size_t used_ = 0;
};

}  // namespace sandbar::state_protocol

#pragma once

#include <cstddef>

#include "base/times.h"

// Every limit of the agent. docs/agent.md says what happens past each.
namespace sandbar::agent {

inline constexpr size_t kKibibyte = 1024;
inline constexpr size_t kMebibyte = 1024 * kKibibyte;

inline constexpr size_t kMaxConnections = 2048;
inline constexpr size_t kMaxMessageBytes = 16 * kMebibyte;
inline constexpr size_t kMaxAccountFileBytes = 4 * kMebibyte;
inline constexpr Duration kDialTime = 10s;

inline constexpr size_t kMaxCommands = 1024;
inline constexpr size_t kMaxTerminals = 64;
inline constexpr size_t kMaxTagBytes = 256;
inline constexpr size_t kMaxSubscribers = 64;
inline constexpr size_t kOutputChunkBytes = 32 * kKibibyte;
inline constexpr size_t kOutputBacklogBytes = 64 * kKibibyte;
inline constexpr Duration kStallTime = 10s;
inline constexpr Duration kLateOutputTime = 100ms;
inline constexpr Duration kKillTime = 5s;
inline constexpr Duration kExitMemoryTime = 30s;
inline constexpr size_t kMaxRememberedExits = 1024;
inline constexpr size_t kMaxCollectedCommands = 128;
inline constexpr size_t kMaxCollectedBytes = 16 * kMebibyte;

inline constexpr size_t kMaxListedEntries = 100'000;
inline constexpr size_t kMaxListingBytes = 64 * kMebibyte;
inline constexpr size_t kMaxTreeDepth = 512;
inline constexpr size_t kMaxWatches = 128;
inline constexpr size_t kMaxWatchedFolders = 8192;
inline constexpr size_t kMaxWatchBacklogBytes = 2 * kMebibyte;

inline constexpr size_t kFileChunkBytes = 128 * kKibibyte;
inline constexpr size_t kMaxUnsizedFileBytes = 16 * kMebibyte;
inline constexpr size_t kMaxFilesPerUpload = 10'000;
inline constexpr size_t kMaxPartHeadBytes = 16 * kKibibyte;
inline constexpr size_t kMaxMetadataBytes = 4096;

inline constexpr Duration kFreezeTime = 10s;
inline constexpr Duration kFrozenWaitTime = 5min;
inline constexpr Duration kHostSilenceTime = 10min;
inline constexpr size_t kMaxIndexedFolders = 200'000;
inline constexpr size_t kMaxHardLinkBytes = 64 * kMebibyte;
inline constexpr size_t kMaxRestoredNames = 4'000'000;
inline constexpr size_t kMaxAttributes = 1024;

}  // namespace sandbar::agent

#pragma once

#include <cstddef>
#include <string_view>

// What an agent remembers of its sandbox. It tells the host alone, which shows it the init secret.
namespace sandbar::history_protocol {

// Oldest first, each [Unix seconds, millicores, cores, memory used, cached and in all, disk used
// and in all], with sizes in bytes. With the query `last`, only the newest.
inline constexpr std::string_view kSamplesPath = "/history/samples";
inline constexpr size_t kMostSamples = 720;

// Oldest first, each {time, level, logger, message, fields}, with the time in Unix microseconds.
inline constexpr std::string_view kJournalPath = "/history/journal";
inline constexpr size_t kMostEntries = 512;
inline constexpr size_t kLongestText = 256;

}  // namespace sandbar::history_protocol

#pragma once

#include <sys/resource.h>

#include <optional>
#include <string>

#include "agent/tasks/spec.h"
#include "base/file.h"

// What is known of a task, and its folder, which holds all that a later executor needs.
namespace sandbar::tasks {

inline constexpr const char* kEndingFile = "exit";
inline constexpr const char* kOutputFile = "stdout.log";
inline constexpr const char* kErrorsFile = "stderr.log";
// Starts the name of the folder of a task that has been deleted.
inline constexpr std::string_view kDeletedPrefix = ".deleted-";

// From SIGTERM to SIGKILL.
inline constexpr Duration kStopGrace = 10s;

struct Ending {
  int exit_code = 0;
  std::string reason;
  std::string message;
  Time finished;

  static Ending exited(int code, Time now);
  static Ending timed_out(Duration limit, Time now);
  static Ending not_started(const Error& error, Time now);
  // Nobody saw it end.
  static Ending crashed(std::string message, Time now);
};

struct Record {
  Spec spec;
  std::string id;
  Path folder;
  std::optional<rlim_t> mark;  // See agent::Family.
  Time created;
  // Saved before anything is started, so that nothing is started twice.
  std::optional<Time> started;
  bool running = false;
  std::string container;
  std::optional<Ending> ending;
  std::optional<Time> deleted;

  static Result<Record> load(const Path& folder, Time now);
  // The first save makes the folder, with room for the ending.
  [[nodiscard]] Result<> save() const;
  // As the API shows it.
  [[nodiscard]] Json to_wire() const;
};

// Overwrites the room that Record::save() made, and so works on a full disk.
Result<> write_ending(int file, const Ending& ending);
std::optional<Ending> read_ending(const Path& folder);

}  // namespace sandbar::tasks

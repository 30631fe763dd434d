#pragma once

#include <sys/ioctl.h>

#include "cli/sandboxes/remote.h"
#include "net/connect.h"

namespace sandbar::cli {

struct ProgramOrder {
  std::vector<std::string> words;  // At least one.
  std::string user;                // Empty for the sandbox's default, like `workdir`.
  std::string workdir;
  StringMap variables;
  Duration timeout{};  // After which the agent kills it. 0 is never.
  bool takes_input = false;
  std::optional<winsize> terminal;
};

// A program that runs in a sandbox. It runs on if this is destroyed.
class RemoteProgram {
 public:
  // As timeout(1) and the shells give them.
  static constexpr int kTimedOut = 124;
  static constexpr int kCannotRun = 126;
  static constexpr int kNoSuchProgram = 127;

  struct Output {
    std::string bytes;  // Empty at the end.
    bool is_error = false;
  };

  // `sandbox` must outlive the result.
  static Task<Result<RemoteProgram>> start(RemoteSandbox& sandbox, const ProgramOrder& order);

  Task<Result<Output>> read();
  // After the end of its output. One that a signal ended has 128 and its number.
  [[nodiscard]] int exit_code() const { return timed_out_ ? kTimedOut : exit_code_; }
  [[nodiscard]] bool timed_out() const { return timed_out_; }

  // Sends all of `source`, and then closes the input, unless that is a terminal.
  Task<Result<>> feed(net::Stream& source);
  Task<Result<Json>> resize(winsize size);
  Task<Result<Json>> terminate(bool by_force);

 private:
  static constexpr size_t kMostFrameBytes = size_t{16} << 20U;

  RemoteProgram(RemoteSandbox& sandbox, ApiClient::Reading reading, bool on_terminal)
      : sandbox_(&sandbox), reading_(std::move(reading)), on_terminal_(on_terminal) {}

  Task<Result<Json>> next_event();
  [[nodiscard]] Json selector() const;

  RemoteSandbox* sandbox_;
  ApiClient::Reading reading_;
  net::FrameDecoder frames_{kMostFrameBytes, net::FrameDecoder::Of::kResponse};
  bool on_terminal_;
  int64_t pid_ = 0;
  std::optional<Time> deadline_;
  int exit_code_ = 0;
  bool timed_out_ = false;
};

}  // namespace sandbar::cli

#pragma once

#include <string>
#include <string_view>
#include <vector>

// How the agent learns what a built template gives its sandboxes, and takes a build's files. Both
// routes are the host's alone.
namespace sandbar::template_protocol {

// On a pod: the JSON that kPath is sent before the pod counts as ready. It is a context,
// {envVars?, user?, workdir?}, and may have `start`: another context, with `command` and `ready`.
inline constexpr std::string_view kAnnotation = "sandbar.dev/defaults";

// The first request with a `start` runs it. Any waits up to `?wait=<ms>` for the outcome, and gives
// {state, message?, output, environment}: output is what is new, environment a command's.
inline constexpr std::string_view kPath = "/template";
inline constexpr std::string_view kStarting = "starting";
inline constexpr std::string_view kReady = "ready";
inline constexpr std::string_view kFailed = "failed";
// As a workdir: the home of whoever runs a command, and not the image's own workdir.
inline constexpr std::string_view kHome = "~";

// Takes a tar archive, with `?source&destination&owner&mode&limit`, and gives {entries}.
inline constexpr std::string_view kUnpackPath = "/unpack";

// In a login shell, as the SDKs run commands, but in sh where there is no bash.
inline std::vector<std::string> shell_command(std::string_view text) {
  return {"/bin/sh", "-c",
          R"([ -x /bin/bash ] && exec /bin/bash -l -c "$0"; exec /bin/sh -l -c "$0")",
          std::string(text)};
}

}  // namespace sandbar::template_protocol

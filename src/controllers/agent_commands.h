#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "controllers/context.h"
#include "net/http.h"

// Calls to a pod's agent, as an SDK would make them. Bound their waits with with_timeout().
namespace sandbar {

struct AgentCommand {
  std::vector<std::string> words;  // At least one.
  std::string user;                // Empty for the sandbox's default, like `cwd`.
  std::string cwd;
  std::string tag;
  Duration limit{};  // After which the agent kills it.
};

// What the agent's stream has told of one command.
struct CommandRun {
  static constexpr size_t kKeptOutputBytes = 1024;

  // If set, it is given all output as it comes. `stream` is "stdout" or "stderr".
  std::function<void(std::string_view stream, std::string_view bytes)> listener;
  bool started = false;
  std::optional<int64_t> exit_code;
  std::string output;  // Its end.
  Json refusal;        // {code, message}, if the stream ended so.
};

// Fails only if the talk does. How the command fared is in `run`.
Task<Result<>> run_agent_command(const Context& context, const PodAddress& pod,
                                 std::string_view token, const AgentCommand& command,
                                 CommandRun& run);

// A unary call, such as "filesystem.Filesystem/MakeDir".
Task<Result<net::Response>> call_agent(const Context& context, const PodAddress& pod,
                                       std::string_view token, std::string_view method,
                                       std::string_view user, const Json& message);

// What an agent's refusal says, made safe to show.
Error agent_refusal(const net::Response& response);

// Sends `defaults` to template_protocol::kPath, and gives the answer.
Task<Result<Json>> tell_template(Context context, PodAddress pod, std::string defaults,
                                 Duration wait);

}  // namespace sandbar

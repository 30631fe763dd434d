#pragma once

#include <memory>
#include <optional>

#include "net/http_client.h"
#include "store/pod_host.h"

namespace sandbar {

// One request to a pod's agent, as its host. The agent is hostile, so the time that it may keep
// the call waiting is a budget: some to begin with, and more for each byte that moves.
class AgentCall {
 public:
  static constexpr Duration kTimePerMebibyte = 1s;

  AgentCall(Executor& executor, Duration budget) : executor_(executor), budget_(budget) {}

  // With `streams`, the request has a body of any length.
  Task<Result<>> begin(PodHost& host, PodAddress pod, net::RequestHead request, bool streams);
  // Fails with the agent's refusal, once there is one.
  Task<Result<>> write(std::string_view piece);
  // Ends the request. Fails unless the answer is 200.
  Task<Result<net::ResponseHead>> response();
  // After that, its body: in pieces, or as a small JSON document.
  Task<Result<std::string_view>> read();
  Task<Result<Json>> read_json();

 private:
  template <class T>
  Task<Result<T>> within_budget(Task<Result<T>> step);
  void earn(size_t bytes) { budget_ += kTimePerMebibyte * static_cast<int64_t>(bytes) / (1 << 20); }
  Task<> listen();
  Task<Result<>> until_answered();

  Executor& executor_;
  Duration budget_;
  net::StreamPtr stream_;
  std::unique_ptr<net::Call> call_;
  std::optional<Result<net::ResponseHead>> answer_;
  Signal answered_{executor_};
  TaskGroup listener_;
};

// What an agent says has gone wrong, with no code that could be taken for a missing object,
// a caller's want of rights or a lost race.
Error agent_refusal(int status, std::string_view message);

}  // namespace sandbar

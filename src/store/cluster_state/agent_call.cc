#include "store/cluster_state/agent_call.h"

#include "base/envd.h"

namespace sandbar {
namespace {

constexpr Duration kAgentDialTime = 10s;
constexpr size_t kMostAgentReplyBytes = size_t{16} << 10U;
constexpr size_t kMostAgentMessageBytes = 1024;

Error agent_is_lost(const Error& cause) {
  if (cause.code == Code::kTimeout) return cause;
  return fail(Code::kUnavailable, "the connection to the sandbox's agent broke: {}", cause.message);
}

}  // namespace

Error agent_refusal(int status, std::string_view message) {
  const Code code = code_of_http_status(status);
  const bool misleads = code == Code::kNotFound || code == Code::kUnauthenticated ||
                        code == Code::kForbidden || code == Code::kConflict;
  return fail(misleads ? Code::kInternal : code, "the sandbox's agent says {}",
              quote(message, kMostAgentMessageBytes));
}

template <class T>
Task<Result<T>> AgentCall::within_budget(Task<Result<T>> step) {
  const Time began = executor_.now();
  Result<T> result = co_await with_timeout(executor_, std::max<Duration>(budget_, 0s),
                                           "await the sandbox's agent", std::move(step));
  budget_ -= executor_.now() - began;
  if (budget_ <= 0s) co_return fail(Code::kTimeout, "the sandbox's agent is too slow");
  if (!result) co_return agent_is_lost(result.error());
  co_return result;
}

Task<Result<>> AgentCall::begin(PodHost& host, PodAddress pod, net::RequestHead request,
                                bool streams) {
  request.headers.add(envd::kInitHeader, pod.agent_secret);
  auto stream = co_await with_timeout(executor_, kAgentDialTime, "connect",
                                      host.dial(std::move(pod), envd::kPort));
  if (!stream) co_return stream.error().within("reach the sandbox's agent");
  stream_ = std::move(*stream);
  const auto length = streams ? std::nullopt : std::optional<uint64_t>(0);
  call_ = std::make_unique<net::Call>(executor_, *stream_, request, length);
  listener_.spawn(listen());
  co_return Result<>();
}

// It may answer before it has read the whole request.
Task<> AgentCall::listen() {
  answer_ = co_await call_->response();
  answered_.notify();
}

Task<Result<>> AgentCall::until_answered() {
  while (!answer_) co_await answered_.wait();
  co_return Result<>();
}

Task<Result<>> AgentCall::write(std::string_view piece) {
  earn(piece.size());
  Result<> sent;
  if (!answer_) sent = co_await within_budget(call_->write(piece));
  if (sent.failed_with(Code::kTimeout) || (sent && !answer_)) co_return sent;
  CO_TRY(co_await response());  // An early 200 means that it needs no more.
  co_return Result<>();
}

Task<Result<net::ResponseHead>> AgentCall::response() {
  // If it has stopped reading, its answer says why.
  if (!answer_) std::ignore = co_await within_budget(call_->finish());
  CO_TRY(co_await within_budget(until_answered()));
  const Result<net::ResponseHead> head = answer_.value_or(Error());
  if (!head) co_return agent_is_lost(head.error());
  if (head->status == 200) co_return head;
  const Result<Json> body = co_await read_json();
  const std::string message = body ? JsonView(*body)["message"].string() : "";
  co_return agent_refusal(head->status, message.empty() ? std::to_string(head->status) : message);
}

Task<Result<std::string_view>> AgentCall::read() {
  CO_TRY_ASSIGN(const std::string_view piece, co_await within_budget(call_->read()));
  earn(piece.size());
  co_return piece;
}

Task<Result<Json>> AgentCall::read_json() {
  CO_TRY_ASSIGN(const std::string body,
                co_await within_budget(call_->read_body(kMostAgentReplyBytes)));
  co_return parse_json(body);
}

}  // namespace sandbar

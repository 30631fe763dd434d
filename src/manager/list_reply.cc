#include "manager/list_reply.h"

#include "base/async.h"

namespace sandbar::manager {
namespace {

constexpr size_t kListPieceBytes = size_t{256} << 10U;

}  // namespace

ListReply::ListReply(Executor& executor, net::Exchange& exchange, net::Headers headers,
                     std::string opening)
    : executor_(executor),
      exchange_(exchange),
      unsent_{.headers = std::move(headers), .body = std::move(opening)} {
  unsent_.headers.set("Content-Type", "application/json");
}

Task<Result<>> ListReply::add(const Json& item) {
  if (!std::exchange(empty_, false)) unsent_.body += ',';
  unsent_.body += to_json(item);
  if (unsent_.body.size() < kListPieceBytes) co_return Result<>();
  if (!std::exchange(started_, true)) {
    CO_TRY(co_await exchange_.start(200, unsent_.headers, std::nullopt));
  }
  CO_TRY(co_await exchange_.write(unsent_.body));
  unsent_.body.clear();
  co_await next_turn(executor_);
  co_return Result<>();
}

Task<Reply> ListReply::end(std::string_view closing) {
  unsent_.body += closing;
  if (!started_) co_return std::move(unsent_);
  CO_TRY(co_await exchange_.write(unsent_.body));
  CO_TRY(co_await exchange_.finish());
  co_return net::Response{.status = 0};
}

}  // namespace sandbar::manager

#include "agent/tasks/service.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "agent/bounds.h"
#include "agent/folder.h"
#include "agent/waits.h"
#include "base/digest.h"
#include "base/encoding.h"
#include "base/task_protocol.h"

namespace sandbar::tasks {
namespace {

constexpr size_t kMostCallers = 256;

// OpenSandbox's form, and its statuses: all that is not the request's own fault is a 500.
net::Response refusal_of(const Error& error) {
  std::pair<int, std::string_view> status{500, "Internal Server Error"};
  if (error.code == Code::kInvalid && error.os_error == 0) status = {400, "Bad Request"};
  if (error.code == Code::kUnauthenticated) status = {401, "Unauthorized"};
  if (error.code == Code::kNotFound && error.os_error == 0) status = {404, "Not Found"};
  if (error.code == Code::kUnsupported) status = {405, "Method Not Allowed"};
  if (error.code == Code::kForbidden && error.os_error == 0) status = {410, "Gone"};
  if (error.code == Code::kTooLarge) status = {413, "Request Entity Too Large"};
  return net::json_response(status.first,
                            JsonObject{{"code", status.second}, {"message", error.message}});
}

Task<Result<Json>> json_body(net::Exchange& exchange) {
  CO_TRY_ASSIGN(const std::string body, co_await exchange.read_body(task_protocol::kMostBodyBytes));
  co_return parse_json(body);
}

Result<uint64_t> count_in(const net::RequestHead& request, std::string_view name,
                          uint64_t fallback) {
  const auto text = request.parameter(name);
  const auto count = text ? parse_number<uint64_t>(*text) : fallback;
  if (count) return *count;
  return fail(Code::kInvalid, "{} must be a whole number", name);
}

}  // namespace

Result<std::unique_ptr<Service>> Service::start(net::Loop& loop, Options options,
                                                std::unique_ptr<Runtime> runtime) {
  TRY_ASSIGN(Fd listener, net::listen(options.listen));
  auto service = std::make_unique<Service>(loop, std::move(options), std::move(runtime));
  TRY_ASSIGN(service->server_,
             net::HttpServer::start(loop, std::move(listener),
                                    std::bind_front(&Service::handle, service.get()),
                                    {.connections = kMostCallers}));
  return service;
}

Service::Service(net::Loop& loop, Options options, std::unique_ptr<Runtime> runtime)
    : loop_(loop), options_(std::move(options)), runtime_(std::move(runtime)) {}

Result<> Service::open() {
  Error failure;
  for (const Path& folder : options_.folders) {
    if (board_) break;
    auto board = Board::open(loop_, folder, *runtime_);
    if (board) {
      board_ = std::move(*board);
    } else {
      failure = board.error();
    }
  }
  if (board_) return {};
  return fail(Code::kInternal, "no folder for tasks: {}", failure.message);
}

Task<> Service::handle(net::Exchange& exchange) {
  auto routed = co_await route(exchange);
  std::optional<net::Response> response = routed ? std::move(*routed) : refusal_of(routed.error());
  if (!response) co_return;
  response->headers.set(task_protocol::kRevisionHeader, board_ ? board_->revision() : "0");
  (void)co_await exchange.respond(std::move(*response));
}

Result<> Service::admit(const net::Exchange& exchange) const {
  const net::Headers& headers = exchange.request().headers;
  if (options_.key_digest.empty() ||
      secrets_equal(to_hex(sha256(headers.get(task_protocol::kKeyHeader))),
                    to_lower(options_.key_digest))) {
    return {};
  }
  if (options_.trusts_loopback && exchange.from_loopback() &&
      !headers.has(task_protocol::kRelayedHeader)) {
    return {};
  }
  return fail(Code::kUnauthenticated, "{} is missing or wrong", task_protocol::kKeyHeader);
}

Task<Result<std::optional<net::Response>>> Service::route(net::Exchange& exchange) {
  using Answer = std::optional<net::Response>;
  const std::string& method = exchange.request().method;
  const std::string_view path = exchange.request().path();
  if (path == "/health") {
    co_return Answer(net::json_response(200, JsonObject{{"status", "healthy"}}));
  }
  CO_TRY(admit(exchange));
  CO_TRY(open());
  if (method == "GET" && (path == "/getTasks" || path == "/tasks")) {
    CO_TRY_ASSIGN(Answer listed, co_await list(exchange));
    co_return listed;
  }
  if (method == "POST" && (path == "/setTasks" || path == "/tasks")) {
    CO_TRY_ASSIGN(const Json body, co_await json_body(exchange));
    CO_TRY_ASSIGN(Answer changed, path == "/tasks" ? create(body) : set(body));
    co_return changed;
  }

  constexpr std::string_view kOneTask = "/tasks/";
  const Error wrong_method =
      fail(Code::kUnsupported, "{} does not take {}", quote(path), quote(method));
  if (path == "/tasks" || path == "/getTasks" || path == "/setTasks") co_return wrong_method;
  const auto [encoded, part] = cut(path.substr(std::min(path.size(), kOneTask.size())), '/');
  if (!path.starts_with(kOneTask) || (!part.empty() && part != "logs")) {
    co_return fail(Code::kNotFound, "there is no route {}", quote(path));
  }
  CO_TRY_ASSIGN(const std::string name, net::percent_decode(encoded, /*plus_is_space=*/false));
  if (method == "DELETE" && part.empty()) {
    CO_TRY(board_->remove(name));
    co_return Answer(net::Response{.status = 204});
  }
  if (method != "GET") co_return wrong_method;
  const Record* task = board_->find(name);
  if (task == nullptr) co_return fail(Code::kNotFound, "there is no task {}", quote(name));
  if (part.empty()) co_return Answer(net::json_response(200, task->to_wire()));
  CO_TRY(co_await send_output(exchange, task->folder));
  co_return Answer();
}

Task<Result<net::Response>> Service::list(net::Exchange& exchange) {
  constexpr uint64_t kLongest = task_protocol::kLongestWait / 1s;
  CO_TRY_ASSIGN(const uint64_t seconds, count_in(exchange.request(), "wait", kLongest));
  const std::string after = exchange.request().parameter("after").value_or("");
  if (after == board_->revision()) {
    const Duration patience = 1s * static_cast<int64_t>(std::min(seconds, kLongest));
    co_await agent::either(
        loop_, board_->changed_from(after),
        agent::either(loop_, sleep_for(loop_, patience), exchange.disconnected()));
  }
  co_return net::json_response(200, board_->list());
}

Result<net::Response> Service::create(JsonView task) {
  TRY_ASSIGN(Spec spec, Spec::parse(task));
  TRY(board_->add(std::move(spec)));
  return net::json_response(201, board_->find(task["name"].text())->to_wire());
}

Result<net::Response> Service::set(JsonView tasks) {
  // Go writes an empty list as null.
  if (tasks.present() && !tasks.json().is_array()) {
    return fail(Code::kInvalid, "/setTasks takes a list of tasks");
  }
  std::vector<Spec> specs;
  for (const JsonView task : tasks.items()) {
    if (task.json().is_object() && task["name"].text().empty()) continue;
    auto spec = Spec::parse(task);
    if (!spec) return spec.error().within("task " + quote(task["name"].text()));
    specs.push_back(std::move(*spec));
  }
  TRY(board_->set(std::move(specs)));
  return net::json_response(200, board_->list());
}

// What the file holds now, from `offset` on.
Task<Result<>> Service::send_output(net::Exchange& exchange, Path folder) {
  const std::string stream = exchange.request().parameter("stream").value_or("stdout");
  if (stream != "stdout" && stream != "stderr") {
    co_return fail(Code::kInvalid, "stream must be stdout or stderr");
  }
  CO_TRY_ASSIGN(uint64_t offset, count_in(exchange.request(), "offset", 0));
  const auto file =
      agent::open_regular(folder / (stream == "stdout" ? kOutputFile : kErrorsFile), O_RDONLY);
  if (!file && !file.failed_with(Code::kNotFound)) co_return file.error();
  struct stat facts{};
  if (file && ::fstat(file->get(), &facts) != 0) co_return os_fail("read a task's output");
  const auto size = static_cast<uint64_t>(facts.st_size);
  offset = std::min(offset, size);

  net::Headers headers;
  headers.add("Content-Type", "application/octet-stream");
  headers.add(task_protocol::kRevisionHeader, board_->revision());
  Result<> sent = co_await exchange.start(200, std::move(headers), size - offset);
  std::string buffer(std::min<uint64_t>(agent::kFileChunkBytes, size - offset), '\0');
  while (sent && offset < size) {
    const ssize_t count =
        ::pread(file->get(), buffer.data(), std::min<uint64_t>(buffer.size(), size - offset),
                static_cast<off_t>(offset));
    if (count <= 0) co_return Result<>();  // The broken connection tells the caller.
    offset += count;
    sent = co_await exchange.write(std::string_view(buffer).substr(0, count));
  }
  if (sent) (void)co_await exchange.finish();
  co_return Result<>();
}

}  // namespace sandbar::tasks

#include "cli/inspection_routes.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/async.h"
#include "node/pods/home_folder.h"

namespace sandbar::cli {
namespace {

constexpr Duration kLogPollTime = 200ms;
constexpr size_t kMostLogReaders = 64;

Task<manager::Reply> list_events(const Events& events, manager::Request& request) {
  co_return net::json_response(200, events.about(request.arguments.at(0)));
}

// Without a name, of the first container.
Result<JsonView> container_status_of(const Object& pod, std::string name) {
  if (name.empty()) name = pod.spec()["containers"].at(0)["name"].text();
  for (const std::string_view list : {"containerStatuses", "initContainerStatuses"}) {
    for (const JsonView status : pod.status()[list].items()) {
      if (status["name"].text() == name) return status;
    }
  }
  return fail(Code::kNotFound, "the pod {} has no container {}", quote(pod.name()), quote(name));
}

// Its id is sandbar://<home>-<index>-<restarts>.
Result<Path> log_file_of(const DataDir& data_dir, JsonView status) {
  std::string_view home = status["containerID"].text();
  home.remove_prefix(home.rfind('/') + 1);
  if (std::ranges::count(home, '-') < 2) {
    return fail(Code::kConflict, "the container {} has not run: `sandbar describe` says why",
                quote(status["name"].text()));
  }
  home = home.substr(0, home.rfind('-', home.rfind('-') - 1));
  return node::NodeDir(data_dir.path()).pods() / home / (status["name"].string() + ".log");
}

Task<Result<>> send_rest_of(int file, net::Exchange& exchange) {
  for (std::string buffer(size_t{64} << 10U, '\0');;) {
    const ssize_t count = ::read(file, buffer.data(), buffer.size());
    if (count <= 0) co_return Result<>();
    CO_TRY(co_await exchange.write(std::string_view(buffer).substr(0, count)));
  }
}

bool is_replaced(int file, const Path& path) {
  struct stat held{};
  struct stat named{};
  return ::stat(path.c_str(), &named) == 0 &&
         (::fstat(file, &held) != 0 || held.st_ino != named.st_ino);
}

class PodLogs {
 public:
  PodLogs(Executor& executor, const DataDir& data_dir, Caches& caches)
      : executor_(executor), data_dir_(data_dir), pods_(caches.of(kinds::pod())) {}

  Task<manager::Reply> serve(manager::Request& request) {
    const Key key{request.arguments.at(0), request.arguments.at(1)};
    const ObjectPtr pod = pods_.find(key);
    if (!pod) co_return fail(Code::kNotFound, "pod {} not found", quote(key.to_string()));
    CO_TRY_ASSIGN(const JsonView status,
                  container_status_of(*pod, request.head().parameter("container").value_or("")));
    CO_TRY_ASSIGN(const Path path, log_file_of(data_dir_, status));
    CO_TRY_ASSIGN(const Subscription counted, readers_.enter(""));
    net::Headers headers;
    headers.set("Content-Type", "application/octet-stream");
    if (co_await request.exchange.start(200, std::move(headers), std::nullopt)) {
      const bool follows = request.head().parameter("follow") == "true";
      Task<Result<>> sending = send(request.exchange, path, follows ? pod : nullptr, status);
      std::ignore =
          co_await first_of(executor_, std::move(sending), manager::until_client_leaves(request));
    }
    co_return net::Response{.status = 0};
  }

 private:
  [[nodiscard]] bool still_runs(const Object& pod, JsonView was) const {
    const ObjectPtr now = pods_.find(pod.key());
    if (!now || now->uid() != pod.uid()) return false;
    const Result<JsonView> status = container_status_of(*now, was["name"].string());
    return status && (*status)["state"]["running"].present();
  }

  // The older file, then the present one, and each that replaces it while `followed` runs.
  Task<Result<>> send(net::Exchange& exchange, Path path, ObjectPtr followed, JsonView status) {
    Result<Fd> older = open_file(path.native() + ".1", O_RDONLY);
    Fd file = older ? std::move(*older) : Fd();
    for (;;) {
      const bool goes_on = followed && still_runs(*followed, status);
      const bool replaced = is_replaced(file.get(), path);
      CO_TRY(co_await send_rest_of(file.get(), exchange));
      if (replaced) {
        CO_TRY_ASSIGN(file, open_file(path, O_RDONLY));
      } else if (goes_on) {
        co_await sleep_for(executor_, kLogPollTime);
      } else {
        co_return co_await exchange.finish();
      }
    }
  }

  Executor& executor_;
  const DataDir& data_dir_;
  Cache& pods_;
  Shares readers_{kMostLogReaders, "readers of pods' logs"};
};

}  // namespace

void add_inspection_routes(manager::Router& router, Executor& executor, const DataDir& data_dir,
                           Caches& caches, const Events& events) {
  constexpr manager::Access kAdmin = manager::Access::kAdmin;
  router.add({"GET", fmt::format("{}/*", kEventsPath), kAdmin,
              std::bind_front(list_events, std::cref(events))});
  router.add(
      {"GET", fmt::format("{}/*/*", kPodLogsPath), kAdmin,
       std::bind_front(&PodLogs::serve, std::make_shared<PodLogs>(executor, data_dir, caches))});
}

}  // namespace sandbar::cli

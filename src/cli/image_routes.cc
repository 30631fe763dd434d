#include "cli/image_routes.h"

#include "node/images/image_cache.h"
#include "node/images/image_name.h"

namespace sandbar::cli {
namespace {

constexpr Duration kProgressInterval = 1s;
constexpr uint64_t kMostArchiveBytes = uint64_t{64} << 30U;
constexpr Duration kUploadSilence = 60s;

Task<Result<>> receive_archive(Executor& executor, net::Exchange& exchange, int file) {
  for (uint64_t total = 0; total <= kMostArchiveBytes;) {
    CO_TRY_ASSIGN(
        const std::string_view piece,
        co_await with_timeout(executor, kUploadSilence, "read the archive", exchange.read()));
    if (piece.empty()) co_return Result<>();
    if (auto written = write_all(file, piece); !written) {
      co_return written.error().within("keep the archive");
    }
    total += piece.size();
  }
  co_return fail(Code::kTooLarge, "the archive is larger than {} GiB", kMostArchiveBytes >> 30U);
}

Task<manager::Reply> import_upload(Executor& executor, const DataDir& data_dir,
                                   manager::Request& request) {
  // It has no name, so not even a crash leaves it behind.
  CO_TRY_ASSIGN(Fd file, open_file(data_dir.path(), O_TMPFILE | O_RDWR));
  CO_TRY(co_await receive_archive(executor, request.exchange, file.get()));
  auto work = [images = data_dir.images(), name = request.arguments.at(0), file = std::move(file)] {
    return node::ImageStore(images).import(name, fmt::format("/proc/self/fd/{}", file.get()));
  };
  CO_TRY_ASSIGN(const node::Image image, co_await offload(executor, std::move(work)));
  co_return net::json_response(200, JsonObject{{"id", image.id}});
}

// All names are checked before any pull begins.
Result<std::vector<node::PullOrder>> read_pull_orders(JsonView body) {
  if (body["images"].items().empty()) return fail(Code::kInvalid, "images: name at least one");
  std::vector<node::PullOrder> orders;
  for (const JsonView given : body["images"].items()) {
    TRY_ASSIGN(const std::string name, node::images::canonical_name(given.text()));
    orders.push_back({.image = name,
                      .login = node::registry::find_login(body["auths"], name),
                      .policy = node::PullPolicy::kAlways,
                      .background = body["detach"].flag(),
                      .replaces_import = true});
  }
  return orders;
}

Json report_of(const node::ImageTicket& ticket) {
  Json report = JsonObject{{"name", ticket.order.image}};
  if (!ticket.outcome) {
    place(report, {"progress"}) = ticket.progress.to_string();
  } else if (*ticket.outcome) {
    place(report, {"id"}) = (*ticket.outcome)->id;
  } else {
    place(report, {"error"}) = ticket.outcome->error().message;
  }
  return report;
}

// A ticket keeps its image from eviction, so it is dropped as soon as its pull has ended.
Task<> note_pull_end(std::list<node::TicketPtr>& tickets, std::list<node::TicketPtr>::iterator own,
                     std::string& lines, Signal& news) {
  std::ignore = co_await (*own)->wait();
  lines += to_json(report_of(**own)) + "\n";
  tickets.erase(own);
  news.notify();
}

// A line for each pull that ends, and each second for those under way. The last is {"done":true}.
Task<Result<>> report_pulls(Executor& executor, net::Exchange& exchange,
                            std::list<node::TicketPtr> tickets) {
  std::string lines;
  Signal news(executor);
  TaskGroup watchers;
  for (auto next = tickets.begin(); next != tickets.end();) {
    watchers.spawn(note_pull_end(tickets, next++, lines, news));
  }
  net::Headers headers;
  headers.set("Content-Type", "application/x-ndjson");
  CO_TRY(co_await exchange.start(200, std::move(headers), std::nullopt));
  while (!tickets.empty() || !lines.empty()) {
    const Subscription timer = executor.call_after(kProgressInterval, [&] {
      for (const node::TicketPtr& ticket : tickets) {
        if (!ticket->progress.queued && !ticket->outcome)
          lines += to_json(report_of(*ticket)) + "\n";
      }
      lines += "{}\n";  // Writing is how we learn that the client has gone.
      news.notify();
    });
    while (lines.empty()) co_await news.wait();
    const std::string batch = std::exchange(lines, {});
    CO_TRY(co_await exchange.write(batch));
  }
  CO_TRY(co_await exchange.write("{\"done\":true}\n"));
  co_return co_await exchange.finish();
}

Task<manager::Reply> pull_images(Executor& executor, node::ImageCache& cache,
                                 manager::Request& request) {
  CO_TRY_ASSIGN(std::vector<node::PullOrder> orders, read_pull_orders(request.body));
  for (const node::PullOrder& order : orders) request.subjects.push_back(order.image);
  std::list<node::TicketPtr> tickets;
  for (node::PullOrder& order : orders) tickets.push_back(cache.acquire(std::move(order)));
  if (JsonView(request.body)["detach"].flag()) {
    for (const node::TicketPtr& ticket : tickets) {
      if (ticket->outcome) CO_TRY(*ticket->outcome);
    }
    co_return net::json_response(202, JsonObject{{"done", true}});
  }
  std::ignore = co_await report_pulls(executor, request.exchange, std::move(tickets));
  co_return net::Response{.status = 0};
}

Task<manager::Reply> list_images(node::ImageCache& cache, manager::Request& /*request*/) {
  const Json all = co_await cache.describe();
  co_return net::json_response(200, all);
}

Task<manager::Reply> remove_image(node::ImageCache& cache, manager::Request& request) {
  CO_TRY(co_await cache.remove(request.arguments.at(0)));
  co_return net::Response{.status = 204};
}

}  // namespace

void add_image_routes(manager::Router& router, Executor& executor, const DataDir& data_dir,
                      node::ImageCache& cache) {
  constexpr manager::Access kAdmin = manager::Access::kAdmin;
  const std::string all(kImagesPath);
  router.add({"GET", all, kAdmin, std::bind_front(list_images, std::ref(cache))});
  router.add(
      {"POST", all, kAdmin, std::bind_front(pull_images, std::ref(executor), std::ref(cache))});
  router.add({"DELETE", all + "/*", kAdmin, std::bind_front(remove_image, std::ref(cache))});
  router.add({.method = "PUT",
              .pattern = all + "/*",
              .access = kAdmin,
              .handler = std::bind_front(import_upload, std::ref(executor), std::cref(data_dir)),
              .reads_own_body = true});
}

}  // namespace sandbar::cli

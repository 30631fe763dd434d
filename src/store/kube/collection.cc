#include "store/kube/collection.h"

#include <malloc.h>

#include "store/kube/answers.h"
#include "store/kube/kube_store.h"

namespace sandbar::kube {
namespace {

constexpr size_t kPageItems = 250;
constexpr int kMostListRestarts = 3;

std::string field_value(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '\\' || c == ',' || c == '=') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace

bool is_path_segment(std::string_view name) {
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of("/%") == std::string_view::npos;
}

std::string path_of(const Kind& kind, const Key& key) {
  std::string path = (kind.group.empty() ? "/api/" : "/apis/") + kind.api_version();
  if (kind.namespaced && !key.ns.empty()) path += "/namespaces/" + net::percent_encode(key.ns);
  path += "/" + kind.plural;
  if (!key.name.empty()) path += "/" + net::percent_encode(key.name);
  return path;
}

Request Collection::request(std::string verb) const {
  std::string target = path_of(*kind, {selection.ns, ""}) + "?";
  if (!selection.labels.text().empty()) {
    target += "labelSelector=" + net::percent_encode(selection.labels.text()) + "&";
  }
  if (!selection.name.empty()) {
    target +=
        "fieldSelector=" + net::percent_encode("metadata.name=" + field_value(selection.name)) +
        "&";
  }
  const bool urgent = verb == "watch" || kind->plural == "leases";
  return {.target = std::move(target),
          .priority = urgent ? Priority::kUrgent : Priority::kNormal,
          .verb = std::move(verb),
          .resource = kind->resource()};
}

Task<Result<Listing>> Collection::list(Client& client) const {
  if (!selection.ns.empty() && !is_path_segment(selection.ns)) {
    co_return fail(Code::kInvalid, "{} is not a namespace's name", quote(selection.ns));
  }
  Listing listing;
  std::string next;
  size_t page_items = kPageItems;
  int restarts = 0;
  while (true) {
    Request page = request("list");
    page.target += fmt::format("limit={}", page_items);
    if (!next.empty()) page.target += "&continue=" + net::percent_encode(next);
    Reply reply = co_await client.send(std::move(page));
    if (reply.body.failed_with(Code::kTooLarge) && page_items > 1) {
      page_items = std::max<size_t>(1, page_items / 8);
      continue;
    }
    // The version that the first page came from has been compacted away.
    if (reply.status == 410 && restarts++ < kMostListRestarts) {
      listing.items.clear();
      next.clear();
      continue;
    }
    CO_TRY(reply.body);
    const JsonView metadata = JsonView(*reply.body)["metadata"];
    const auto version = parse_number<uint64_t>(metadata["resourceVersion"].text());
    if (!version || (!next.empty() && metadata["continue"].text() == next)) {
      co_return fail(Code::kInternal, "list {}: the answer is not a list's next page",
                     kind->resource());
    }
    listing.version = *version;
    next = metadata["continue"].text();
    for (Json& item : place_array(*reply.body, {"items"})) {
      listing.items.push_back(to_object(*kind, std::move(item)));
    }
    if (next.empty()) break;
  }
  // The server's order is that of "<namespace>/<name>", in which "a-b" comes before "a".
  std::ranges::sort(listing.items, {},
                    [](const ObjectPtr& item) { return std::pair(item->ns(), item->name()); });
  // The pages' text and managedFields would otherwise stay resident.
  if (listing.items.size() >= kPageItems) ::malloc_trim(0);
  co_return listing;
}

}  // namespace sandbar::kube

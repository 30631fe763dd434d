#include "manager/list_api.h"

#include <algorithm>
#include <iterator>

#include "manager/list_reply.h"
#include "manager/own_sandboxes.h"
#include "manager/templates.h"
#include "objects/image_pulls.h"
#include "objects/kruise.h"
#include "objects/kruise_pause.h"
#include "objects/sharing.h"

namespace sandbar::manager {
namespace {

struct SandboxPage {
  std::vector<ObjectPtr> sandboxes;
  size_t running = 0;  // On all pages.
  bool has_next = false;
};

ListApi::Entry entry_of(ObjectPtr sandbox) {
  ListApi::Entry entry{.ns = std::string(sandbox->ns())};
  if (kruise::is_alive(*sandbox, Time::min()) && !kruise::is_paused(*sandbox) &&
      !is_internal(*sandbox)) {
    entry.runs_until = time_of(sandbox->spec()["shutdownTime"]).value_or(Time::max());
  }
  entry.sandbox = std::move(sandbox);
  return entry;
}

SandboxPage page_among(const ListApi::Ordered& all, const ListQuery& query, const Request& request,
                       Time now) {
  const auto is_listed = [&](const Object& sandbox) {
    return is_askers(sandbox, request) && kruise::is_alive(sandbox, now) &&
           matches(sandbox, query, request.manner);
  };
  SandboxPage page;
  const auto fill = [&](auto entry, const auto& end) {
    for (; entry != end && !page.has_next; ++entry) {
      if (!is_listed(*entry->second.sandbox)) continue;
      page.has_next = page.sandboxes.size() == query.limit;
      if (!page.has_next) page.sandboxes.push_back(entry->second.sandbox);
    }
  };
  if (query.newest_first) {
    fill(std::reverse_iterator(query.after ? all.lower_bound(*query.after) : all.end()),
         all.rend());
  } else {
    fill(query.after ? all.upper_bound(*query.after) : all.begin(), all.end());
  }
  const Principal& asker = request.principal;
  const bool unfiltered = query.running && query.template_id.empty() && !query.started_after &&
                          query.metadata.empty() && (asker.admin || request.manner == Manner::kE2b);
  const auto is_counted = [&](const auto& placed) {
    const ListApi::Entry& entry = placed.second;
    return now < entry.runs_until && (asker.admin || entry.ns == asker.team) &&
           (unfiltered || is_listed(*entry.sandbox));
  };
  page.running = query.counted ? *query.counted : std::ranges::count_if(all, is_counted);
  return page;
}

}  // namespace

ListApi::ListApi(const Context& context, const Options& options, kruise::Directory& directory,
                 Router& router)
    : executor_(context.executor),
      directory_(directory),
      sandboxes_(context.caches.of(kinds::sandbox())),
      views_(context, options),
      listening_(sandboxes_.listen(std::bind_front(&ListApi::sandbox_changed, this))) {
  for (const bool v2 : {true, false}) {
    router.add({"GET", v2 ? "/v2/sandboxes" : "/sandboxes", Access::kKey,
                std::bind_front(&ListApi::list, this, v2)});
  }
}

void ListApi::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  if (before && !kruise::is_pooled(*before)) {
    // A copy of a manifest shares its position.
    const auto [first, last] = cached_.equal_range(position_of(*before));
    const auto own = std::find_if(first, last, [&](const auto& entry) {
      return entry.second.sandbox->uid() == before->uid();
    });
    if (own != last) cached_.erase(own);
  }
  if (after && !kruise::is_pooled(*after)) cached_.emplace(position_of(*after), entry_of(after));
}

Task<Reply> ListApi::list(bool v2, Request& request) {
  CO_TRY_ASSIGN(ListQuery query, read_list_query(request.head(), request.manner));
  // An image's tag is part of its sandboxes' template id.
  if (pod::registry_in(query.template_id).empty()) {
    query.template_id = plain_template_id(request.principal, query.template_id);
  }
  if (!v2) {  // That route is older than pausing, and has no pages.
    query.paused = false;
    query.limit = SIZE_MAX;
  }
  const bool ask_store =
      directory_.replicated() && sandboxes_.all().size() <= kruise::Directory::kMostToList;
  Ordered stored;
  if (ask_store) {
    const std::string ns = request.principal.admin ? "" : request.principal.team;
    const std::vector<ObjectPtr> all = co_await directory_.list(ns);
    for (const ObjectPtr& sandbox : all) stored.emplace(position_of(*sandbox), entry_of(sandbox));
  }
  const SandboxPage page =
      page_among(ask_store ? stored : cached_, query, request, executor_.now());

  net::Headers headers;
  headers.set("X-Total-Running", std::to_string(page.running));
  if (page.has_next) {
    headers.set("X-Next-Token",
                fmt::format("{}.{}", page.running, position_of(*page.sandboxes.back()).to_token()));
  }
  ListReply reply(executor_, request.exchange, std::move(headers), "[");
  for (const ObjectPtr& sandbox : page.sandboxes) {
    Json view = views_.listed(*sandbox, request.manner);
    if (request.manner == Manner::kKruise) place(view, {"domain"}) = views_.domain(request);
    CO_TRY(co_await reply.add(view));
  }
  co_return co_await reply.end("]");
}

}  // namespace sandbar::manager

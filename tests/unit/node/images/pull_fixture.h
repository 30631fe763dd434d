#pragma once

#include <algorithm>

#include "archives.h"
#include "net/loopback.h"
#include "node/images/image_cache.h"
#include "node/kernel/tree.h"

namespace sandbar::node::images {

// A registry whose answers a test can bend.
struct PaperRegistry {
  // Returns the manifest's descriptor.
  Json add(const std::string& name, const std::vector<Entries>& layers) {
    std::vector<std::string> tars;
    std::vector<std::string> blobs;
    blobs.reserve(layers.size());
    for (const Entries& layer : layers) {
      blobs.push_back(compressed(tars.emplace_back(tar_of(layer)), Compression::kGzip));
    }
    return tags[name] = layout.add_image(config_of(tars), blobs);
  }

  std::string& blob(std::string_view digest) {
    return std::ranges::find_if(
               layout.blobs,
               [&](const TarEntry& entry) { return entry.name.ends_with(cut(digest, ':').second); })
        ->content;
  }
  std::string layer_digest(const std::string& name, size_t index) {
    const Json manifest = json(blob(JsonView(tags.at(name))["digest"].text()));
    return JsonView(manifest)["layers"].at(index)["digest"].string();
  }
  [[nodiscard]] size_t count(std::string_view fragment) const {
    return std::ranges::count_if(
        seen, [&](const auto& head) { return net::holds(head.target, fragment); });
  }
  [[nodiscard]] std::string host() const { return address.to_string(); }

  net::Response answer(const net::RequestHead& request) {
    const std::string_view path = request.path();
    std::string reference(path.substr(path.rfind('/') + 1));
    if (!reference.starts_with("sha256:")) {
      const auto tag = tags.find(std::string(path.substr(4, path.find("/manifests/") - 4)));
      if (tag == tags.end()) return {404, {}, R"({"errors": [{"message": "manifest unknown"}]})"};
      reference = JsonView(tag->second)["digest"].string();
    }
    return {200, {}, blob(reference)};
  }

  Task<> serve(net::Exchange& exchange) {
    seen.push_back(exchange.request());
    bool answered = false;
    if (intercept) answered = co_await intercept(exchange);
    if (!answered) std::ignore = co_await exchange.respond(answer(exchange.request()));
  }

  OciLayout layout;
  std::map<std::string, Json> tags;  // By repository, whatever the tag.
  std::vector<net::RequestHead> seen;
  std::function<Task<bool>(net::Exchange&)> intercept;
  net::Address address;
  std::unique_ptr<net::HttpServer> server;
};

using Bend = std::function<std::optional<net::Response>(const net::RequestHead&)>;

inline Task<bool> answer_bent(const Bend& bend, net::Exchange& exchange) {
  std::optional<net::Response> response = bend(exchange.request());
  if (response) std::ignore = co_await exchange.respond(std::move(*response));
  co_return response.has_value();
}

inline net::Response with_header(int status, std::string_view name, std::string_view value) {
  net::Response response{status};
  response.headers.set(name, value);
  return response;
}

// Needs root, as the store does.
class PullFixture : public net::LoopbackTest {
 protected:
  PullFixture() { open(registry); }

  void open(PaperRegistry& paper, net::StreamWrapper wrap = {}) {
    Server made = serve(std::bind_front(&PaperRegistry::serve, &paper), {}, std::move(wrap));
    paper.address = made.address;
    paper.server = std::move(made.http);
  }
  static void bend(PaperRegistry& paper, Bend how) {
    paper.intercept = std::bind_front(answer_bent, std::move(how));
  }

  // Made on first use, from `options`.
  ImageCache& cache() {
    if (!cache_) {
      cache_.emplace(loop, folder, options, 0, [this] { return pins; }, nullptr);
      cache_->begin();
    }
    return *cache_;
  }
  void restart() { cache_.reset(); }

  TicketPtr begin(const std::string& name, PullOrder order = {}) {
    order.image = registry.host() + "/" + name;
    return cache().acquire(std::move(order));
  }
  Result<Image> pull(const std::string& name, PullOrder order = {}) {
    return pull_until_end(begin(name, std::move(order)));
  }
  Result<Image> pull_until_end(const TicketPtr& ticket) { return finish(ticket->wait()); }
  bool is_here(const std::string& name) {
    return ImageStore(folder).find(registry.host() + "/" + name).has_value();
  }
  [[nodiscard]] size_t count_in(const char* part) const {
    return list_folder(folder / part).size();
  }
  [[nodiscard]] bool is_empty() const {
    return count_in("names") + count_in("layers") + count_in("scratch") == 0;
  }

  TempDir temp;
  Path folder = temp.path() / "images";
  ImageOptions options;
  Result<std::set<std::string>> pins = std::set<std::string>();
  PaperRegistry registry;

 private:
  std::optional<ImageCache> cache_;
};

}  // namespace sandbar::node::images

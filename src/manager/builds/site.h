#pragma once

#include <functional>

#include "controllers/kruise/allocator.h"
#include "manager/builds/layers.h"
#include "manager/builds/records.h"
#include "manager/template_catalog.h"
#include "manager/templates.h"
#include "store/blobs/blob_store.h"

namespace sandbar::manager {

// On a Sandbox in which a build runs: the build's id.
inline constexpr std::string_view kWorkshopLabel = "sandbar.dev/workshop";

// What all the builds of one process share.
struct BuildSite {
  static constexpr Duration kBuildTime = 2h;
  static constexpr size_t kMostWorkshops = 32;  // Further builds wait.

  BuildSite(const Context& given, kruise::Allocator& claims, BlobStore& store, bool on_cluster,
            std::function<Result<>()> room)
      : context(given),
        allocator(claims),
        blobs(store),
        replicated(on_cluster),
        has_room(std::move(room)),
        sandboxes(given.caches.of(kinds::sandbox())),
        workshops(sandboxes,
                  [](const Object& one) { return std::string(one.label(kWorkshopLabel)); }),
        templates(given),
        catalog(given),
        records(given),
        layers(given),
        places(given.executor, kMostWorkshops) {}

  Context context;
  kruise::Allocator& allocator;
  BlobStore& blobs;
  bool replicated;
  std::function<Result<>()> has_room;
  Cache& sandboxes;
  Index workshops;
  Templates templates;
  TemplateCatalog catalog;
  BuildRecords records;
  LayerCache layers;
  Gate places;
};

}  // namespace sandbar::manager

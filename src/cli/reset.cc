#include <array>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "node/node.h"
#include "node/rights.h"
#include "store/embedded/embedded_store.h"

namespace sandbar::cli {
namespace {

// Without this the next server would start the pods again. No controller runs now to see to
// finalizers, or to the volumes that go with their sandboxes.
Task<Result<>> forget_sandboxes(net::Loop& loop, const DataDir& folder) {
  CO_TRY_ASSIGN(const auto store, open_embedded_store(loop, folder.store_file()));
  const ListOptions everything;
  const DeleteOptions at_once{.grace_seconds = 0};
  Json unheld;
  place(unheld, {"metadata", "finalizers"}) = nullptr;
  const std::array doomed{&kinds::sandbox_claim(), &kinds::volume_claim(), &kinds::sandbox(),
                          &kinds::pod()};
  for (const Kind* kind : doomed) {
    CO_TRY_ASSIGN(const Listing listing, co_await store->list(*kind, everything));
    for (const ObjectPtr& object : listing.items) {
      if (kind == &kinds::volume_claim()) {
        if (object->controller()["kind"].text() != kinds::sandbox().name) continue;
        CO_TRY(node::remove_volume(folder.path(), *object));
      }
      CO_TRY(co_await store->patch(*kind, object->key(), unheld));
      const Result<> removed = co_await store->remove(*kind, object->key(), at_once);
      if (!removed.failed_with(Code::kNotFound)) CO_TRY(removed);
    }
  }
  co_return Result<>();
}

}  // namespace

Result<> reset(const std::string& data_dir) {
  TRY_ASSIGN(DataDir folder, DataDir::open(data_dir));
  TRY(folder.lock());
  TRY(node::take_rights_for(folder.path()));
  TRY(node::reset(folder.path()));
  if (std::filesystem::exists(folder.store_file())) {
    net::Loop loop;
    TRY(run_to_end(loop, forget_sandboxes(loop, folder)));
  }
  return print(fmt::format("{} has no sandboxes now; its templates, images and keys are kept\n",
                           folder.path().native()));
}

}  // namespace sandbar::cli

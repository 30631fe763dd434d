#include "cli/commands.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "node/node.h"
#include "store/embedded/embedded_store.h"

namespace sandbar::cli {
namespace {

// Without this the next server would start the pods again.
Task<Result<>> forget_sandboxes(net::Loop& loop, Path file) {
  CO_TRY_ASSIGN(const auto store, open_embedded_store(loop, file));
  const ListOptions everything;
  const DeleteOptions at_once{.grace_seconds = 0};
  for (const Kind* kind : std::array{&kinds::sandbox_claim(), &kinds::sandbox(), &kinds::pod()}) {
    CO_TRY_ASSIGN(const Listing listing, co_await store->list(*kind, everything));
    for (const ObjectPtr& object : listing.items) {
      CO_TRY(co_await store->remove(*kind, object->key(), at_once));
    }
  }
  co_return Result<>();
}

}  // namespace

Result<> reset(const std::string& data_dir) {
  TRY_ASSIGN(DataDir folder, DataDir::open(data_dir));
  TRY(folder.lock());
  TRY(node::reset(folder.path()));
  if (std::filesystem::exists(folder.store_file())) {
    net::Loop loop;
    TRY(run_to_end(loop, forget_sandboxes(loop, folder.store_file())));
  }
  return print(fmt::format("{} has no sandboxes now; its templates, images and keys are kept\n",
                           folder.path().native()));
}

}  // namespace sandbar::cli

#include "controllers/kruise/pledges.h"

#include "controllers/catch_up.h"

namespace sandbar::kruise {
namespace {

// The leader's signature, and "<name>@<version>" for each sandbox, parted by spaces.
constexpr std::string_view kPledgeAnnotation = "sandbar.dev/pledged";
constexpr size_t kPledgeSignatureLength = 10;

}  // namespace

Pledges::Pledges(const Context& context, Cache& holders)
    : store_(context.caches.store()),
      holders_(holders),
      sandboxes_(context.caches.of(kinds::sandbox())),
      signature_(random_name(context.executor, kPledgeSignatureLength)) {}

Task<Result<>> Pledges::catch_up(ObjectPtr holder, ListOptions chosen) {
  const std::string_view signer = cut(holder->annotation(kPledgeAnnotation), ' ').first;
  if (signer.empty() || signer == signature_) co_return Result<>();
  co_return co_await catch_up_with(store_, sandboxes_, std::move(chosen));
}

std::vector<ObjectPtr> Pledges::open(const Object& holder) const {
  std::vector<ObjectPtr> unchanged;
  for (const auto entry : split(cut(holder.annotation(kPledgeAnnotation), ' ').second, ' ')) {
    const auto [name, version] = cut(entry, '@');
    ObjectPtr sandbox = sandboxes_.find({std::string(holder.ns()), std::string(name)});
    if (sandbox && !sandbox->deleting() && sandbox->version() == parse_number<uint64_t>(version)) {
      unchanged.push_back(std::move(sandbox));
    }
  }
  return unchanged;
}

Task<Result<ObjectPtr>> Pledges::make(ObjectPtr holder, std::vector<ObjectPtr> sandboxes) {
  std::string pledge = signature_;
  for (const ObjectPtr& one : sandboxes)
    pledge += fmt::format(" {}@{}", one->name(), one->version());
  Object signed_holder = *holder;
  signed_holder.set_annotation(kPledgeAnnotation, pledge);
  co_return co_await holders_.update(std::move(signed_holder));
}

}  // namespace sandbar::kruise

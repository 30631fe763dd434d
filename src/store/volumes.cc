#include "store/volumes.h"

#include "base/encoding.h"

namespace sandbar {
namespace {

Result<ObjectPtr> if_mountable(ObjectPtr volume) {
  if (volume->deleting()) return fail(Code::kInvalid, "it is being deleted");
  if ((*volume)["kind"].text() != kinds::volume_claim().name) TRY(check_mountable(volume->spec()));
  return volume;
}

}  // namespace

Task<Result<ObjectPtr>> find_volume(Store& store, std::string ns, std::string name) {
  const Kind& volumes = kinds::at("", "persistentvolumes");
  // Embedded, a PersistentVolume has a namespace like all else. A cluster ignores it.
  Key key{ns, std::move(name)};
  auto volume = co_await store.get(volumes, key);
  if (!volume && !volume.failed_with(Code::kNotFound)) co_return volume;
  if (volume && (*volume)->spec()["claimRef"]["namespace"].text(ns) == ns) {
    co_return if_mountable(*volume);
  }
  const auto claim = co_await store.get(kinds::volume_claim(), key);
  if (claim.failed_with(Code::kNotFound)) {
    co_return fail(Code::kNotFound,
                   "the namespace {} has no PersistentVolume or PersistentVolumeClaim of that name",
                   ns);
  }
  CO_TRY(claim);
  if ((*claim)->deleting()) co_return if_mountable(*claim);
  if ((*claim)->status()["phase"].text() != "Bound") {
    co_return fail(Code::kUnavailable, "the PersistentVolumeClaim is not bound");
  }
  key.name = (*claim)->spec()["volumeName"].text();
  if (key.name.empty()) co_return claim;
  CO_TRY_ASSIGN(const ObjectPtr bound, co_await store.get(volumes, key));
  if (bound->spec()["claimRef"]["uid"].text() != (*claim)->uid()) {
    co_return fail(Code::kForbidden, "its PersistentVolume belongs to another claim");
  }
  co_return if_mountable(bound);
}

Task<Result<StringMap>> read_volume_secret(Store& store, Json reference,
                                           std::string system_namespace) {
  const JsonView named(reference);
  if (!named.present()) co_return StringMap();
  const Key key{std::string(named["namespace"].text(system_namespace)), named["name"].string()};
  if (key.ns != system_namespace) {
    co_return fail(Code::kInvalid, "its Secret must be in the namespace {}", system_namespace);
  }
  const auto secret = co_await store.get(kinds::secret(), key);
  if (!secret) co_return secret.error().within("read its Secret");
  StringMap entries;
  for (const auto& [name, encoded] : (**secret)["data"].string_map()) {
    CO_TRY_ASSIGN(entries[name], from_base64(encoded));
  }
  co_return entries;
}

Error without_secrets(Error error, const StringMap& secrets) {
  constexpr std::string_view kMask = "***";
  for (const auto& entry : secrets) {
    const std::string_view value = trim(entry.second);
    if (value.empty()) continue;
    for (size_t at = error.message.find(value); at != std::string::npos;
         at = error.message.find(value, at + kMask.size())) {
      error.message.replace(at, value.size(), kMask);
    }
  }
  return error;
}

}  // namespace sandbar

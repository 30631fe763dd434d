#include "controllers/opensandbox/members.h"

#include <algorithm>

#include "objects/opensandbox.h"
#include "objects/pod.h"

namespace sandbar::opensandbox {
namespace {

// An id is this, the 32 digits of the batch's uid, and the index.
constexpr std::string_view kMemberPrefix = "batch";
constexpr size_t kStemBytes = kMemberPrefix.size() + 32;

constexpr size_t kMostSeekers = 256;
constexpr Duration kSeekTime = 1s;
constexpr Duration kSeekPause = 20ms;

std::string stem_of(const Object& batch) {
  std::string stem = fmt::format("{}{}", kMemberPrefix, batch.uid());
  std::erase(stem, '-');
  return stem;
}

bool draws_on_pool(const Object& batch) { return !batch.spec()["poolRef"].text().empty(); }

std::string member_token(const Member& member, const Vault& vault, std::string_view purpose) {
  return vault.derive(purpose, fmt::format("{} {}", member.id(), member.pod->uid()));
}

}  // namespace

std::string Member::id() const { return stem_of(*batch) + std::to_string(index); }

bool Member::has_agent() const { return pod && !pod->annotation(pod::kAgentAnnotation).empty(); }

bool Member::reachable() const {
  return has_agent() && !pod->deleting() && pod->status()["phase"].text() == "Running";
}

std::string Member::access_token(const Vault& vault) const {
  return member_token(*this, vault, "member access");
}

std::string Member::traffic_token(const Vault& vault) const {
  return member_token(*this, vault, "member traffic");
}

Members::Members(const Context& context, bool replicated)
    : executor_(context.executor),
      replicated_(replicated),
      batches_(context.caches.of(batch_kind())),
      pooled_(context.caches.labelled(kinds::pod(), kPoolLabel)),
      unpooled_(context.caches.labelled(kinds::pod(), kBatchLabel)) {
  listening_ = batches_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (!before) by_stem_[stem_of(*after)].key = after->key();
    if (!after) by_stem_.erase(stem_of(*before));
  });
}

bool Members::is_member_id(std::string_view id) {
  return id.starts_with(kMemberPrefix) && id.size() > kStemBytes &&
         id.find_first_not_of("0123456789abcdef", kMemberPrefix.size()) == std::string_view::npos;
}

std::optional<Member> Members::find(std::string_view id) const {
  if (!is_member_id(id)) return std::nullopt;
  const auto known = by_stem_.find(id.substr(0, kStemBytes));
  const auto index = parse_number<size_t>(id.substr(kStemBytes));
  const ObjectPtr batch = known == by_stem_.end() ? nullptr : batches_.find(known->second.key);
  if (!batch || !index || *index >= count(batch)) return std::nullopt;
  return at(batch, *index);
}

const std::vector<std::string>& Members::names_in(const ObjectPtr& batch) const {
  static const std::vector<std::string> kNone;
  const auto entry = by_stem_.find(stem_of(*batch));
  if (entry == by_stem_.end()) return kNone;
  Known& known = entry->second;
  if (known.read_from != batch) {
    known.read_from = batch;
    known.pods = members_of(*batch);
  }
  return known.pods;
}

Cache& Members::pods_of(const Object& batch) const {
  return draws_on_pool(batch) ? pooled_ : unpooled_;
}

Member Members::at(const ObjectPtr& batch, size_t index) const {
  Member member{batch, index};
  const std::vector<std::string>& names = names_in(batch);
  if (index >= names.size() || names[index].empty()) return member;
  const ObjectPtr pod = pods_of(*batch).find({std::string(batch->ns()), names[index]});
  const bool belongs =
      pod && (draws_on_pool(*batch) ? pod->label(kPoolLabel) == batch->spec()["poolRef"].text()
                                    : pod->controlled_by(*batch));
  if (belongs) member.pod = pod;
  return member;
}

Task<std::optional<Member>> Members::seek(std::string id, bool (*enough)(const Member&)) {
  std::optional<Member> member = find(id);
  if (!replicated_ || !is_member_id(id) || seekers_ >= kMostSeekers) co_return member;
  ++seekers_;
  const Subscription counted([this] { --seekers_; });
  for (Duration left = kSeekTime; left > 0s && !(member && enough(*member)); left -= kSeekPause) {
    co_await sleep_for(executor_, kSeekPause);
    member = find(id);
  }
  co_return member;
}

Task<Result<ObjectPtr>> Members::latest_batch(Key key) {
  if (replicated_) co_return co_await batches_.refresh(std::move(key));
  if (ObjectPtr batch = batches_.find(key)) co_return batch;
  co_return fail(Code::kNotFound, "batch {} was not found", quote(key.name));
}

Task<Result<Member>> Members::latest(Key batch, size_t index) {
  CO_TRY_ASSIGN(const ObjectPtr found, co_await latest_batch(batch));
  if (index >= count(found)) {
    co_return fail(Code::kNotFound, "batch {} has no member {}", quote(batch.name), index);
  }
  Key pod{batch.ns, names_in(found)[index]};
  if (const Member cached = at(found, index);
      replicated_ && !pod.name.empty() &&
      (!cached.pod || !condition_holds(cached.pod->status(), "Ready"))) {
    const auto read = co_await pods_of(*found).refresh(std::move(pod));
    if (!read && !read.failed_with(Code::kNotFound)) co_return read.error();
  }
  co_return at(found, index);
}

}  // namespace sandbar::opensandbox

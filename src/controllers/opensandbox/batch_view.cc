#include "controllers/opensandbox/batch_view.h"

#include <algorithm>

#include "objects/names.h"
#include "objects/pause.h"

namespace sandbar::opensandbox {
namespace {

std::vector<std::string> names_within(std::string_view text) {
  std::vector<std::string> names;
  for (const std::string_view piece : split(text, '"')) {
    if (piece != "pods" && is_dns_subdomain(piece)) names.emplace_back(piece);
  }
  return names;
}

}  // namespace

std::string Receipt::text(const Object& batch) const {
  return to_json(JsonObject{{"batch", batch.uid()},
                            {"pool", pool},
                            {"moves", moves},
                            {"epoch", epoch},
                            {"serial", serial}});
}

BatchView::BatchView(ObjectPtr batch, const BatchView* earlier)
    : object(std::move(batch)), arrival(earlier == nullptr ? object->version() : earlier->arrival) {
  const bool same_spec =
      earlier != nullptr && earlier->object->generation() == object->generation();
  spec_check = same_spec ? earlier->spec_check : check_batch(*object);
  annotations_check = read_annotations();
  if (!annotations_check) allocation = {names_within(object->annotation(kAllocatedAnnotation))};
  listed_.reserve(allocation.pods.size());
  for (std::string& pod : allocation.pods) {
    if (pod == kVacant || pod == kRetired || allocation.released.contains(pod)) continue;
    if (!is_dns_subdomain(pod) || !listed_.insert(pod).second) pod = kVacant;
  }
  const PauseStage stage = pause_stage_of(*object);
  is_stored_ = stage == PauseStage::kReleasing || stage == PauseStage::kStored;
  holder = object->uid();
  if (receipt && receipt->moves != 0) holder += fmt::format(".{}", receipt->moves);
  pool = {std::string(object->ns()), receipt ? receipt->pool : object->spec()["poolRef"].string()};
}

Result<> BatchView::read_annotations() {
  if (const std::string_view text = object->annotation(kReceiptAnnotation); !text.empty()) {
    const auto parsed = parse_json(text);
    const JsonView given = parsed ? JsonView(*parsed) : JsonView();
    if (given["batch"].text().empty() || given["serial"].integer(-1) < 0) {
      return fail(Code::kInvalid, "{}: malformed; remove it", kReceiptAnnotation);
    }
    // A manifest that was copied from another batch brings that one's along.
    if (given["batch"].text() == object->uid()) {
      receipt = {given["pool"].string(), given["moves"].integer(), given["epoch"].string(),
                 static_cast<uint64_t>(given["serial"].integer())};
    }
  }
  TRY_ASSIGN(allocation, allocation_of(*object));
  return {};
}

size_t BatchView::wanted() const {
  if (object->deleting() || is_moving() || is_stored_) return 0;
  return std::clamp<int64_t>(object->spec()["replicas"].integer(), 0, kMostPods);
}

bool BatchView::is_moving() const {
  const std::string_view asked = object->spec()["poolRef"].text();
  return asked != pool.name && asked != kAnyPool;
}

bool BatchView::has_read(const plan::Ledger& ledger) const {
  return receipt && !ledger.epoch().empty() && receipt->epoch == ledger.epoch();
}

plan::Standing BatchView::standing_of(const plan::Grant& grant, const plan::Ledger& ledger) const {
  const bool kept = !annotations_check || (lists(grant.pod) && allocation.keeps(grant.pod));
  return plan::standing_of(
      grant, kept, receipt && has_read(ledger) ? std::optional(receipt->serial) : std::nullopt);
}

std::vector<std::string> BatchView::unadopted(const plan::Ledger& ledger) const {
  std::vector<std::string> pods;
  if (has_read(ledger)) return pods;
  for (const std::string& pod : allocation.pods) {
    if (lists(pod) && ledger.holder_of(pod).empty()) pods.push_back(pod);
  }
  return pods;
}

int64_t BatchView::need(const Object& source, const plan::Ledger& ledger) const {
  if (!spec_check || !annotations_check || !can_ever_serve(source, *object)) return 0;
  const int64_t coming =
      std::ranges::count_if(ledger.holding(holder).grants, [&](const plan::Grant& grant) {
        return standing_of(grant, ledger) == plan::Standing::kFresh;
      });
  return std::max<int64_t>(plan::vacancies(allocation, wanted()) - coming, 0);
}

}  // namespace sandbar::opensandbox

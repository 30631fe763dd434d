#include "plan/ledger.h"

#include <algorithm>
#include <set>

namespace sandbar::plan {

// The first line is "<epoch> <serial>", and each other "<holder> <batch> <serial> <pod>...".
Result<Ledger> Ledger::parse(std::string_view text, std::string_view pool) {
  Ledger ledger;
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    const bool first = ++number == 1;
    const auto words = split(line, ' ');
    const bool whole = (first ? words.size() == 2 : words.size() > 3) &&
                       std::ranges::none_of(words, &std::string_view::empty);
    const auto serial = whole ? parse_number<uint64_t>(words[first ? 1 : 2]) : std::nullopt;
    if (!serial) return fail(Code::kInvalid, "line {} is malformed", number);
    if (first) {
      ledger.epoch_ = words[0];
      ledger.serial_ = *serial;
    }
    const std::string holder(words[0]);
    for (size_t at = 3; at < words.size(); ++at) {
      std::string pod(words[at].starts_with('-') ? pool : "");
      pod += words[at];
      if (!ledger.add(holder, words[1], {std::move(pod), *serial})) {
        return fail(Code::kInvalid, "line {} repeats the pod {}", number, quote(words[at]));
      }
    }
  }
  return ledger;
}

std::string Ledger::text(std::string_view pool) const {
  if (epoch_.empty()) return "";
  const std::string prefix = fmt::format("{}-", pool);
  std::string text = fmt::format("{} {}", epoch_, serial_);
  for (const auto& [holder, holding] : holdings_) {
    const Grant* previous = nullptr;
    for (const Grant& grant : holding.grants) {
      if (previous == nullptr || previous->serial != grant.serial) {
        text += fmt::format("\n{} {} {}", holder, holding.batch, grant.serial);
      }
      previous = &grant;
      text.append(" ").append(grant.pod, grant.pod.starts_with(prefix) ? pool.size() : 0);
    }
  }
  return text;
}

const Holding& Ledger::holding(std::string_view holder) const {
  static const Holding kNone;
  const auto found = holdings_.find(holder);
  return found == holdings_.end() ? kNone : found->second;
}

std::string_view Ledger::holder_of(std::string_view pod) const {
  const auto found = holders_.find(pod);
  return found == holders_.end() ? std::string_view() : found->second;
}

Ledger Ledger::next(std::string_view epoch_if_first) const {
  Ledger copy = *this;
  if (epoch_.empty()) copy.epoch_ = epoch_if_first;
  ++copy.serial_;
  return copy;
}

bool Ledger::add(const std::string& holder, std::string_view batch, Grant grant) {
  if (!holders_.emplace(grant.pod, holder).second) return false;
  Holding& holding = holdings_[holder];
  holding.batch = batch;
  holding.grants.push_back(std::move(grant));
  return true;
}

void Ledger::revoke(std::string_view holder, const std::vector<Grant>& grants) {
  const auto found = holdings_.find(holder);
  if (found == holdings_.end()) return;
  const std::set<Grant> revoked(grants.begin(), grants.end());
  std::erase_if(found->second.grants, [&](const Grant& grant) {
    return revoked.contains(grant) && holders_.erase(grant.pod) > 0;
  });
  if (found->second.grants.empty()) holdings_.erase(found);
}

}  // namespace sandbar::plan

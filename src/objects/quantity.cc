#include "objects/quantity.h"

#include <limits>
#include <optional>

namespace sandbar {
namespace {

__extension__ using Wide = unsigned __int128;

struct Scale {
  int tens = 0;
  unsigned twos = 0;
};

std::optional<Scale> scale_of(std::string_view suffix) {
  if (suffix.empty()) return Scale{};
  if (suffix.size() == 1) {
    const size_t at = std::string_view("num kMGTPE").find(suffix[0]);
    if (at == std::string_view::npos || suffix == " ") return std::nullopt;
    return Scale{.tens = 3 * (static_cast<int>(at) - 3)};
  }
  if (suffix.size() == 2 && suffix[1] == 'i') {
    const size_t at = std::string_view("KMGTPE").find(suffix[0]);
    if (at == std::string_view::npos) return std::nullopt;
    return Scale{.twos = 10 * static_cast<unsigned>(at + 1)};
  }
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  const auto exponent = parse_number<int8_t>(suffix.substr(suffix[1] == '+' ? 2 : 1));
  if (!exponent || suffix.substr(1, 2) == "+-") return std::nullopt;
  return Scale{.tens = *exponent};
}

// The quantity times ten to the power `tens`, in whole numbers throughout.
Result<int64_t> scaled_quantity(JsonView quantity, int tens) {
  const std::string text =
      quantity.json().is_string() ? std::string(trim(quantity.text())) : to_json(quantity.json());
  const std::string_view rest = std::string_view(text).substr(text.starts_with('+') ? 1 : 0);
  const std::string_view number = rest.substr(0, rest.find_first_not_of("0123456789."));
  auto [whole, fraction] = cut(number, '.');
  while (fraction.size() > 1 && fraction.ends_with('0')) fraction.remove_suffix(1);
  const auto digits = parse_number<uint64_t>(std::string(whole).append(fraction));
  const auto scale = scale_of(rest.substr(number.size()));
  if (!digits || !scale) {
    return fail(Code::kInvalid, "{} is not a quantity, such as 2, 500m or 512Mi", quote(text));
  }
  constexpr Wide kMost = std::numeric_limits<int64_t>::max();
  Wide amount = Wide{*digits} << scale->twos;
  tens += scale->tens - static_cast<int>(fraction.size());
  for (; tens < 0; ++tens) amount = (amount + 9) / 10;
  for (; tens > 0 && amount <= kMost; --tens) amount *= 10;
  if (amount > kMost) return fail(Code::kInvalid, "the quantity {} is too large", quote(text));
  return static_cast<int64_t>(amount);
}

}  // namespace

Result<int64_t> quantity_units(JsonView quantity) { return scaled_quantity(quantity, 0); }

Result<int64_t> quantity_millis(JsonView quantity) { return scaled_quantity(quantity, 3); }

}  // namespace sandbar

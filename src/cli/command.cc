#include "cli/command.h"

#include "base/text.h"

namespace sandbar::cli {
namespace {

std::string with_default(std::string help, std::string_view value) {
  return help.empty() || value.empty() ? std::move(help) : fmt::format("{} ({})", help, value);
}

}  // namespace

const std::string_view kVersion = SANDBAR_VERSION;

Flag required(Flag flag) {
  flag.required = true;
  return flag;
}

Flag one_of(std::vector<std::string> choices, Flag flag) {
  flag.choices = std::move(choices);
  return flag;
}

Flag offering(Flag::Offer offer, Flag flag) {
  flag.offer = offer;
  return flag;
}

Flag flag(std::string names, std::string help, std::string& value) {
  return {std::move(names), with_default(std::move(help), value),
          [&value](std::string_view text) -> Result<> {
            value = text;
            return {};
          }};
}

Flag flag(std::string names, std::string help, bool& value) {
  return {std::move(names), with_default(std::move(help), value ? "true" : ""),
          [&value](std::string_view text) -> Result<> {
            const std::string word = to_lower(text);
            value = word == "true" || word == "t" || word == "1";
            if (value || word == "false" || word == "f" || word == "0") return {};
            return fail(Code::kInvalid, "{} is neither true nor false", quote(text));
          },
          Flag::Takes::kSwitch};
}

Flag flag(std::string names, std::string help, size_t& value) {
  return {std::move(names), with_default(std::move(help), std::to_string(value)),
          [&value](std::string_view text) -> Result<> {
            const auto number = parse_number<uint32_t>(text);
            if (!number) return fail(Code::kInvalid, "{} is not a count", quote(text));
            value = *number;
            return {};
          }};
}

Flag flag(std::string names, std::string help, Duration& value) {
  const std::string shown =
      value == 0s ? "" : fmt::format("{}s", std::chrono::duration<double>(value).count());
  return {std::move(names), with_default(std::move(help), shown),
          [&value](std::string_view text) -> Result<> {
            TRY_ASSIGN(value, parse_duration(text));
            if (value < 0s) return fail(Code::kInvalid, "{} is negative", quote(text));
            return {};
          }};
}

Flag flag(std::string names, std::string help, std::vector<std::string>& values) {
  return {std::move(names), std::move(help),
          [&values](std::string_view text) -> Result<> {
            values.emplace_back(text);
            return {};
          },
          Flag::Takes::kValues};
}

Flag ignored_switch(std::string names) {
  return {std::move(names), "", [](std::string_view) { return Result<>(); }, Flag::Takes::kSwitch};
}

Flag json_flag(std::string& output) {
  return one_of({"json"}, flag("-o,--output", "json, for the server's own answer", output));
}

}  // namespace sandbar::cli

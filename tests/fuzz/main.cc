// libFuzzer's entry points. tools/fuzz runs this.
#include <iostream>

#include "base/file.h"
#include "base/log.h"
#include "target.h"

namespace sandbar::fuzz {
namespace {

void (*chosen)(std::string_view) = nullptr;

std::vector<Target> all_targets() {
  std::vector<Target> all;
  for (const auto group : {stream_targets, routing_targets, object_targets, archive_targets,
                           checkpoint_targets, uplink_targets}) {
    std::ranges::move(group(), std::back_inserter(all));
  }
  return all;
}

// libFuzzer passes over flags with two dashes.
std::string_view flag(std::span<char*> words, std::string_view prefix) {
  for (const std::string_view word : words) {
    if (word.starts_with(prefix)) return word.substr(prefix.size());
  }
  return {};
}

// Without a known --target, lists them and ends.
void choose(std::span<char*> words) {
  log::set_level(log::Level::kError);
  const std::vector<Target> targets = all_targets();
  const std::string_view name = flag(words, "--target=");
  const auto found = std::ranges::find(targets, name, &Target::name);
  if (found == targets.end()) {
    for (const Target& target : targets) std::cout << target.name << "\n";
    std::exit(name.empty() ? 0 : 2);
  }
  chosen = found->run;
  const Path folder = flag(words, "--write-samples=");
  for (size_t at = 0; !folder.empty() && at < found->samples.size(); ++at) {
    write_file(folder / fmt::format("sample-{}", at), found->samples[at]).value();
  }
}

}  // namespace

void require(bool holds, std::string_view rule, std::source_location where) {
  if (holds) return;
  std::cerr << fmt::format("{}:{}: broken: {}\n", where.file_name(), where.line(), rule);
  std::abort();
}

}  // namespace sandbar::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  sandbar::fuzz::choose(std::span(*words, *count));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  sandbar::fuzz::chosen({bytes, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)

#include "cli/doctor.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/data_dir.h"

namespace sandbar::cli {
namespace {

struct DoctorOptions {
  std::string data_dir = default_data_dir();
  std::string kubeconfig;
  Dialects dialects;
  std::string output;
};

std::string_view word_for(Finding::Status status) {
  constexpr std::array<std::string_view, 3> kWords{"ok", "warn", "fail"};
  return kWords.at(static_cast<size_t>(status));
}

std::string findings_as_text(const Findings& findings) {
  size_t width = 0;
  for (const Finding& one : findings) width = std::max(width, one.check.size());
  std::string text;
  for (const Finding& one : findings) {
    text += fmt::format("{:4}  {:{}}  {}\n", word_for(one.status), one.check, width, one.found);
    if (!one.remedy.empty()) text += fmt::format("{:{}}-> {}\n", "", width + 8, one.remedy);
  }
  return text;
}

std::string findings_as_json(const Findings& findings, bool healthy) {
  JsonArray items;
  for (const Finding& one : findings) {
    JsonObject item{{"check", one.check}, {"status", word_for(one.status)}, {"found", one.found}};
    if (!one.remedy.empty()) item["remedy"] = one.remedy;
    items.emplace_back(std::move(item));
  }
  return to_pretty_json(JsonObject{{"healthy", healthy}, {"findings", std::move(items)}}) + "\n";
}

Result<> run_doctor(const DoctorOptions& options) {
  if (!options.output.empty() && options.output != "json") {
    return fail(Code::kInvalid, "--output: the only format is json");
  }
  log::set_level(log::Level::kError);  // What the parts would log is among the findings.
  const Findings findings = options.kubeconfig.empty()
                                ? examine_machine(options.data_dir)
                                : examine_cluster(options.kubeconfig, options.dialects);
  const auto failed = std::ranges::count(findings, Finding::Status::kFail, &Finding::status);
  TRY(print(options.output.empty() ? findings_as_text(findings)
                                   : findings_as_json(findings, failed == 0)));
  if (failed == 0) return {};
  return fail(Code::kUnavailable, "{} of {} checks failed", failed, findings.size());
}

}  // namespace

Command doctor_command() {
  auto options = std::make_shared<DoctorOptions>();
  return {"doctor",
          "Check this machine or a cluster, and say how to mend what is wrong",
          {flag("--data-dir", "The folder that `serve` will use", options->data_dir),
           flag("--kubeconfig", "Check this cluster, and not this machine", options->kubeconfig),
           dialects_flag(options->dialects),
           flag("-o,--output", "json, instead of a table", options->output)},
          [options] { return run_doctor(*options); }};
}

}  // namespace sandbar::cli

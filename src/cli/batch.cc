#include <unistd.h>

#include <memory>

#include "base/digest.h"
#include "base/encoding.h"
#include "cli/batch_run.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/process.h"
#include "objects/patch.h"

namespace sandbar::cli {
namespace {

constexpr size_t kMostRowFileBytes = size_t{1} << 30U;
constexpr size_t kMostAtOnce = 10'000;

struct BatchOptions {
  std::string template_id;
  std::string pool;
  std::string ns;
  std::string file;
  std::string folder;
  std::optional<size_t> count;
  std::vector<std::string> env;
  std::string image;
  std::vector<std::string> command;
  Duration timeout{};
  bool quiet = false;
  bool retry = false;
  bool dry_run = false;
  BatchRun::Options run;
};

Result<Json> default_task(const BatchOptions& options) {
  Json task = JsonObject{{"command", json_of(options.command)}};
  for (const std::string& entry : options.env) {
    const auto [name, value] = cut(entry, '=');
    if (name.empty() || name.size() == entry.size()) {
      return fail(Code::kInvalid, "--env takes NAME=VALUE, not {}", quote(entry));
    }
    place(task, {"env", name}) = value;
  }
  if (!options.image.empty()) place(task, {"image"}) = options.image;
  if (options.timeout > 0s) {
    place(task, {"timeoutSeconds"}) =
        std::chrono::ceil<std::chrono::seconds>(options.timeout).count();
  }
  return task;
}

Result<std::vector<BatchRow>> rows_of(const BatchOptions& options) {
  TRY_ASSIGN(const Json defaults, default_task(options));
  if (options.file.empty()) {
    if (options.command.empty()) return fail(Code::kInvalid, "give a command after --, or -f FILE");
    return std::vector<BatchRow>(options.count.value_or(1), BatchRow{.task = defaults});
  }
  if (options.count) return fail(Code::kInvalid, "give --count or --file, not both");
  TRY_ASSIGN(const std::string bytes, options.file == "-"
                                          ? read_all(STDIN_FILENO, kMostRowFileBytes)
                                          : read_file(options.file, kMostRowFileBytes));
  auto rows = read_batch_rows(bytes, defaults);
  if (!rows) return rows.error().within(options.file == "-" ? "standard input" : options.file);
  return rows;
}

Result<> print_rows(const std::vector<BatchRow>& rows) {
  for (const BatchRow& row : rows) {
    Json whole = row.task;
    for (const auto& [name, value] : JsonView(row.labels).fields()) place(whole, {name}) = value;
    TRY(print(to_canonical_json(whole) + "\n"));
  }
  return {};
}

// Of all that decides the results, and nothing else.
std::string fingerprint_of(const BatchOptions& options, const std::vector<BatchRow>& rows) {
  Sha256 digest;
  digest.update(to_json(JsonArray{options.run.source, options.ns}));
  for (const BatchRow& row : rows)
    digest.update(to_canonical_json(JsonArray{row.task, row.labels}));
  return to_hex(digest.finish());
}

// The same command finds its unfinished run again, and otherwise begins another.
Path folder_for(const BatchOptions& options, std::string_view fingerprint) {
  if (!options.folder.empty()) return options.folder;
  const auto numbered = [&](size_t number) {
    return Path(fmt::format("batch-{}-{}", fingerprint.substr(0, 8), number));
  };
  size_t number = 1;
  while (BatchJournal::is_finished(numbered(number))) ++number;
  std::error_code unknown;
  const bool retries_last = options.retry && number > 1 && !exists(numbered(number), unknown);
  return numbered(retries_last ? number - 1 : number);
}

Result<> run_batches(BatchOptions options) {
  if (!options.pool.empty() && !options.template_id.empty()) {
    return fail(Code::kInvalid, "give --template or --pool, not both");
  }
  if (options.run.parallel < 1 || options.run.parallel > kMostAtOnce) {
    return fail(Code::kInvalid, "--parallel takes 1 to {}", kMostAtOnce);
  }
  if (options.run.lifetime < 1s) return fail(Code::kInvalid, "--expire must be at least 1s");
  if (options.template_id.empty()) options.template_id = "base";
  options.run.source = options.pool.empty() ? JsonObject{{"template", options.template_id}}
                                            : JsonObject{{"pool", options.pool}};
  TRY_ASSIGN(const std::vector<BatchRow> rows, rows_of(options));
  const auto has_image = [](const BatchRow& row) { return JsonView(row.task)["image"].present(); };
  if (!options.pool.empty() && std::ranges::any_of(rows, has_image)) {
    return fail(Code::kInvalid, "a pool's pods are running already: an image needs --template");
  }
  if (options.dry_run) return print_rows(rows);
  net::Loop loop;
  TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  const std::string fingerprint = fingerprint_of(options, rows);
  TRY_ASSIGN(BatchJournal journal,
             BatchJournal::open(folder_for(options, fingerprint), fingerprint, options.ns));
  if (options.retry) TRY(journal.forget_failures());

  TRY_ASSIGN(Fd caught, catch_stop_signals());
  TRY_ASSIGN(net::AsyncFd signals, net::AsyncFd::adopt(loop, std::move(caught)));
  BatchReport report(loop, journal, rows.size(), options.quiet);
  BatchRun run(loop, client, journal, report, rows, options.run);
  Result<> ran = run_to_end(loop, unless_interrupted(loop, signals, run.run()));
  if (!ran && journal.batches().empty() && journal.results().empty()) {
    journal.abandon();
    return ran;
  }
  if (!ran) {
    return fail(ran.error().code,
                "{}\nTasks that have begun run on. The same command resumes the run, and "
                "`sandbar batch cancel {}` ends them.",
                ran.error().message, journal.folder().native());
  }
  TRY(journal.finish());
  return report.summarize();
}

Command batch_run_command() {
  const auto options = std::make_shared<BatchOptions>();
  const Flag count{"-c,--count", "How many times to run the command (1)",
                   [options](std::string_view text) -> Result<> {
                     options->count = parse_number<size_t>(text).value_or(0);
                     if (options->count >= 1 && options->count <= BatchRow::kMostRows) return {};
                     return fail(Code::kInvalid, "it takes 1 to {}", BatchRow::kMostRows);
                   }};
  return {"batch run",
          "Run the command after --, or the rows of a file, each in a sandbox of its own",
          {flag("-t,--template", "What the sandboxes are made from (base)", options->template_id),
           flag("-p,--pool", "Or the Pool that they come from", options->pool),
           flag("-n,--namespace", "Of that template or pool (the key's own)", options->ns), count,
           flag("-f,--file", "JSON Lines with a command, env and image a row; - is standard input",
                options->file),
           flag("-e,--env", "NAME=VALUE for every task", options->env),
           flag("--image", "In place of the template's, where a row names none", options->image),
           flag("--timeout", "For each task; 0s is none", options->timeout),
           flag("-j,--parallel", "The most sandboxes at once", options->run.parallel),
           flag("-o,--output", "The folder for results (batch-<digest>-<number>)", options->folder),
           flag("-q,--quiet", "Print exit codes, but no output", options->quiet),
           flag("--dry-run", "Print the tasks as they were read, and run none", options->dry_run),
           flag("--retry", "Run the failed tasks of the run again", options->retry),
           flag("--patience", "For a sandbox that is in trouble, and a server that is away",
                options->run.patience),
           flag("--expire", "When the server deletes a batch that nobody has collected",
                options->run.lifetime)},
          [options] { return run_batches(*options); },
          nullptr,
          [options](std::vector<std::string> words) { options->command = std::move(words); }};
}

Command batch_cancel_command() {
  const auto folder = std::make_shared<std::string>();
  return {"batch cancel",
          "End the tasks of an interrupted run, and free its sandboxes",
          {flag("folder", "The run's folder", *folder)},
          [folder]() -> Result<> {
            if (folder->empty()) return fail(Code::kInvalid, "name the run's folder");
            net::Loop loop;
            TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
            TRY_ASSIGN(BatchJournal journal, BatchJournal::reopen(*folder));
            return run_to_end(loop, cancel_batches(client, journal));
          }};
}

}  // namespace

std::vector<Command> batch_commands() { return {batch_run_command(), batch_cancel_command()}; }

}  // namespace sandbar::cli

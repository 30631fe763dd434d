#include "manager/builds/recipe.h"

#include <algorithm>
#include <array>

#include "manager/templates.h"
#include "objects/schema.h"
#include "objects/yaml.h"

namespace sandbar::manager {
namespace {

// A step's last three fields concern only the client, which sends them all the same.
constexpr std::string_view kBuildSchemas = R"(
wish:
  name: string
  alias: string
  tags: [string]
  teamID: string
  cpuCount: integer
  memoryMB: integer
  maxCpuCount: integer
  maxMemoryMB: integer
  minFreeDiskMb: integer
recipe:
  fromImage: string
  fromTemplate: string
  fromImageRegistry:
    {type!: registry|gcp|aws, username: string, password: string, serviceAccountJson: string,
     awsAccessKeyId: string, awsSecretAccessKey: string, awsRegion: string}
  force: boolean
  startCmd: string
  readyCmd: string
  steps:
    - {type!: string, args: [string], filesHash: string, force: boolean, forceUpload: boolean,
       resolveSymlinks: boolean, gzip: boolean}
)";

// The kernel takes no longer argument.
constexpr size_t kLongestStepArgument = size_t{120} << 10U;
constexpr size_t kLongestStartCommand = size_t{32} << 10U;
constexpr size_t kLongestDescription = 400;

struct StepForm {
  std::string_view name;
  size_t least;
  size_t most;
  std::string_view usage;
};
// In the order of BuildStep::Type.
constexpr std::array<StepForm, 5> kStepForms{{
    {"COPY", 2, 4, "a source and a destination, and then perhaps an owner and a mode"},
    {"RUN", 1, 2, "a command, and then perhaps a user"},
    {"ENV", 2, 2048, "names and values in turn"},
    {"WORKDIR", 1, 1, "a path"},
    {"USER", 1, 1, "a name"},
}};

Result<> conform_build_request(Json& body, std::string_view name) {
  static const Json kSchemas = expand_schema(parse_yaml(kBuildSchemas).value().at(0));
  return conform(body, JsonView(kSchemas)["properties"][name]);
}

Result<> check_range(JsonView body, std::string_view field, int64_t least, int64_t most) {
  const int64_t number = body[field].integer(least);
  if (number >= least && number <= most) return {};
  return fail(Code::kInvalid, "{}: must be from {} to {}", field, least, most);
}

Result<> check_argument(std::string_view text, size_t limit) {
  if (text.find('\0') != std::string_view::npos) return fail(Code::kInvalid, "it holds a NUL byte");
  if (text.size() > limit) return fail(Code::kInvalid, "it is longer than {} KiB", limit >> 10U);
  return {};
}

Result<BuildStep> read_step(JsonView given) {
  const auto* form = std::ranges::find_if(kStepForms, [&](const StepForm& one) {
    return equal_ignoring_case(one.name, given["type"].text());
  });
  if (form == kStepForms.end()) {
    return fail(Code::kInvalid, "the type {} is none of COPY, RUN, ENV, WORKDIR and USER",
                quote(given["type"].text()));
  }
  using enum BuildStep::Type;
  BuildStep step{static_cast<BuildStep::Type>(form - kStepForms.begin()), given["args"].strings(),
                 given["filesHash"].string(), given["force"].flag()};
  const size_t count = step.args.size();
  if (count < form->least || count > form->most || step.args[0].empty() ||
      (step.type == kEnv && count % 2 != 0) || (step.type == kCopy && step.args[1].empty())) {
    return fail(Code::kInvalid, "{} takes {}", form->name, form->usage);
  }
  for (const std::string& word : step.args) TRY(check_argument(word, kLongestStepArgument));
  if (step.type != kEnv) step.args.resize(form->most);
  if (step.type == kCopy && step.files_hash.empty()) {
    return fail(Code::kInvalid, "COPY needs the filesHash of its upload");
  }
  return step;
}

Result<> read_login(JsonView login, Recipe& recipe) {
  const std::string_view type = login["type"].text();
  if (type == "aws") {
    return fail(Code::kUnsupported,
                "AWS keys are not exchanged for a login: give the user \"AWS\", and the password "
                "that `aws ecr get-login-password` prints");
  }
  recipe.registry_user = type == "gcp" ? "_json_key" : login["username"].text();
  recipe.registry_password = login[type == "gcp" ? "serviceAccountJson" : "password"].text();
  if (recipe.from_image.empty() || recipe.registry_user.empty() ||
      recipe.registry_password.empty()) {
    return fail(Code::kInvalid, "it needs fromImage, and a user name and a password");
  }
  return {};
}

bool is_sdk_default_image(std::string_view image) {
  if (image.starts_with("docker.io/")) image.remove_prefix(10);
  return image == "e2bdev/base" || image == "e2bdev/base:latest";
}

}  // namespace

BuildSize BuildSize::of(JsonView fields) {
  return {fields["cpuCount"].integer(), fields["memoryMB"].integer(),
          fields["minFreeDiskMb"].integer(), fields["maxCpuCount"].integer(),
          fields["maxMemoryMB"].integer()};
}

JsonObject BuildSize::fields() const {
  return {{"cpuCount", cpus},
          {"memoryMB", memory_mib},
          {"minFreeDiskMb", more_disk_mib},
          {"maxCpuCount", most_cpus},
          {"maxMemoryMB", most_memory_mib}};
}

Result<BuildWish> read_build_wish(Json body) {
  constexpr int64_t kMostCpus = 1024;
  constexpr int64_t kMostMebibytes = int64_t{1} << 24U;
  TRY(conform_build_request(body, "wish"));
  const JsonView given(body);
  BuildWish wish{.size = BuildSize::of(given)};
  TRY_ASSIGN(wish.name, TemplateName::parse(given["name"].text(given["alias"].text())));
  std::vector<std::string> tags = given["tags"].strings();
  if (!wish.name.tag.empty()) tags.push_back(wish.name.tag);
  if (tags.empty()) tags.emplace_back(kDefaultTag);
  TRY_ASSIGN(wish.tags, parse_tags(tags));
  TRY(check_range(given, "cpuCount", 1, kMostCpus));
  TRY(check_range(given, "memoryMB", 128, kMostMebibytes));
  TRY(check_range(given, "minFreeDiskMb", 0, kMostMebibytes));
  TRY(check_range(given, "maxCpuCount", std::max<int64_t>(wish.size.cpus, 1), kMostCpus));
  TRY(check_range(given, "maxMemoryMB", std::max<int64_t>(wish.size.memory_mib, 128),
                  kMostMebibytes));
  return wish;
}

std::string BuildStep::describe() const {
  std::string text(kStepForms.at(static_cast<size_t>(type)).name);
  const size_t shown = type == Type::kEnv ? args.size() : (type == Type::kCopy ? 2 : 1);
  for (size_t at = 0; at < shown; at += type == Type::kEnv ? 2 : 1) text += " " + args[at];
  if (text.size() > kLongestDescription) text = text.substr(0, kLongestDescription) + "...";
  return text;
}

Json BuildStep::identity() const {
  return JsonObject{
      {"type", static_cast<int>(type)}, {"args", json_of(args)}, {"files", files_hash}};
}

Result<Recipe> read_recipe(Json body) {
  TRY(conform_build_request(body, "recipe"));
  const JsonView given(body);
  if (given["steps"].items().size() > Recipe::kMostSteps ||
      to_json(body).size() > Recipe::kMostBytes) {
    return fail(Code::kInvalid, "a build has at most {} steps, and {} KiB in all",
                Recipe::kMostSteps, Recipe::kMostBytes >> 10U);
  }
  Recipe recipe{.from_image = given["fromImage"].string(),
                .from_template = given["fromTemplate"].string(),
                .start_command = given["startCmd"].string(),
                .ready_command = given["readyCmd"].string(),
                .force = given["force"].flag()};
  if (recipe.from_image.empty() == recipe.from_template.empty()) {
    return fail(Code::kInvalid, "exactly one of fromImage and fromTemplate is required");
  }
  if (given["fromImageRegistry"].present()) {
    const Result<> read = read_login(given["fromImageRegistry"], recipe);
    if (!read) return read.error().within("fromImageRegistry");
  } else if (is_sdk_default_image(recipe.from_image)) {
    recipe.from_image.clear();
    recipe.from_template = kBuiltInBase;
  }
  for (const std::string_view field : {"startCmd", "readyCmd"}) {
    const Result<> checked = check_argument(given[field].text(), kLongestStartCommand);
    if (!checked) return checked.error().within(field);
  }
  for (const JsonView one : given["steps"].items()) {
    Result<BuildStep> step = read_step(one);
    if (!step) return step.error().within(fmt::format("step {}", recipe.steps.size() + 1));
    recipe.steps.push_back(std::move(*step));
  }
  return recipe;
}

}  // namespace sandbar::manager

#include "cli/images.h"

#include <algorithm>

#include "base/encoding.h"
#include "cli/api_client.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/image_routes.h"
#include "node/images/image_name.h"
#include "node/images/image_store.h"
#include "node/registry/logins.h"
#include "node/rights.h"

namespace sandbar::cli {
namespace {

struct ImageFlags {
  std::vector<std::string> names;
  std::string list;
  bool detach = false;
  std::string output;
};

std::string path_of_image(std::string_view name) {
  return fmt::format("{}/{}", kImagesPath, net::percent_encode(name));
}

Task<Result<>> upload_archive(net::Loop& loop, std::string name, Path archive) {
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(const Fd file, open_file(archive, O_RDONLY));
  const auto sent = co_await client.upload(path_of_image(name), file.get());
  if (!sent) co_return sent.error().within("import " + archive.native());
  co_return Result<>();
}

// With this user's logins for those images, and no others.
Result<Json> pull_request_of(ImageFlags flags) {
  if (!flags.list.empty()) {
    TRY_ASSIGN(const std::string text, read_file(flags.list == "-" ? "/dev/stdin" : flags.list));
    for (const std::string_view line : split(text, '\n')) {
      if (const auto name = trim(cut(line, '#').first); !name.empty())
        flags.names.emplace_back(name);
    }
  }
  TRY_ASSIGN(const Json config,
             node::registry::read_docker_config(node::registry::default_docker_config()));
  Json body = JsonObject{{"images", json_of(flags.names)}, {"detach", flags.detach}};
  for (const std::string& given : flags.names) {
    TRY_ASSIGN(const std::string name, node::images::canonical_name(given));
    if (const auto login = node::registry::find_login(config, name)) {
      const std::string repository = name.substr(0, name.find_first_of(":@", name.find('/')));
      place(body, {"auths", repository, "auth"}) = to_base64(*login);
    }
  }
  return body;
}

Task<Result<>> pull_command(ApiClient& client, const ImageFlags& flags) {
  CO_TRY_ASSIGN(const Json request, pull_request_of(flags));
  const size_t count = JsonView(request)["images"].items().size();
  if (flags.detach) {
    CO_TRY(co_await client.call("POST", std::string(kImagesPath), to_json(request)));
    co_return print(fmt::format("{} queued; `sandbar image ls` shows the progress\n", count));
  }
  size_t failed = 0;
  bool done = false;
  const std::function<Result<>(JsonView)> show = [&](JsonView line) -> Result<> {
    const std::string_view name = line["name"].text();
    done = line["done"].flag();
    if (line["id"].present()) return print(fmt::format("image {} pulled\n", name));
    if (line["error"].present()) {
      ++failed;
      return write_all(STDERR_FILENO, fmt::format("{}\n", line["error"].text()));
    }
    if (name.empty()) return {};
    return write_all(STDERR_FILENO, fmt::format("Pulling {}: {}\n", name, line["progress"].text()));
  };
  const Result<> ended =
      co_await client.stream("POST", std::string(kImagesPath), to_json(request), show);
  if (!done) co_return ended ? fail(Code::kUnavailable, "the server has gone") : ended.error();
  if (failed > 0) co_return fail(Code::kUnavailable, "{} of {} pulls failed", failed, count);
  co_return Result<>();
}

std::string in_mebibytes(JsonView bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes.integer()) / (1U << 20U));
}

Task<Result<>> list_command(ApiClient& client, const ImageFlags& flags) {
  if (!flags.output.empty() && flags.output != "json") {
    co_return fail(Code::kInvalid, "--output: the only format is json");
  }
  CO_TRY_ASSIGN(Json all, co_await client.call("GET", std::string(kImagesPath)));
  JsonArray& images = place_array(all, {"images"});
  std::ranges::sort(images, {}, [](JsonView image) { return image["name"].text(); });
  if (!flags.output.empty()) co_return print(to_pretty_json(all) + "\n");
  size_t width = 0;
  for (const JsonView image : images) width = std::max(width, image["name"].text().size());
  std::string text =
      fmt::format("{:{}}   {:11}{:>12}   LAST USED\n", "NAME", width, "STATE", "SIZE");
  for (const JsonView image : images) {
    text += fmt::format("{:{}}   {:11}", image["name"].text(), width, image["state"].text());
    text += image["message"].present() ? fmt::format("{}\n", image["message"].text())
                                       : fmt::format("{:>12}   {}\n", in_mebibytes(image["bytes"]),
                                                     image["lastUsed"].text());
  }
  const JsonView totals(all);
  co_return print(fmt::format("{}\nPulled images take {} of a budget of {}\n", text,
                              in_mebibytes(totals["usedBytes"]),
                              in_mebibytes(totals["budgetBytes"])));
}

Task<Result<>> remove_command(ApiClient& client, const ImageFlags& flags) {
  if (flags.names.empty()) co_return fail(Code::kInvalid, "name at least one image");
  for (const std::string& name : flags.names) {
    CO_TRY(co_await client.call("DELETE", path_of_image(name)));
    CO_TRY(print(fmt::format("image {} removed\n", name)));
  }
  co_return Result<>();
}

Result<> run_image_command(Task<Result<>> (*command)(ApiClient&, const ImageFlags&),
                           const std::shared_ptr<ImageFlags>& flags) {
  net::Loop loop;
  TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  return run_to_end(loop, command(client, *flags));
}

}  // namespace

std::vector<Command> image_commands() {
  auto flags = std::make_shared<ImageFlags>();
  const Flag names = flag("names", "Names of images", flags->names);
  return {
      {"image pull",
       "Pull images from their registries",
       {names,
        flag("-f,--filename", "A file with a name on each line, or - for stdin", flags->list),
        flag("-d,--detach", "Return at once, and pull behind what sandboxes need", flags->detach)},
       std::bind_front(run_image_command, pull_command, flags)},
      {"image ls",
       "List images, pulls and the budget",
       {flag("-o,--output", "json, instead of a table", flags->output)},
       std::bind_front(run_image_command, list_command, flags)},
      {"image rm",
       "Remove images; what pods and checkpoints rest on goes later",
       {names},
       std::bind_front(run_image_command, remove_command, flags)}};
}

Result<> import_into(const DataDir& data_dir, std::string_view name, const Path& archive) {
  auto shown = std::chrono::steady_clock::now();
  const auto show = [&](uint64_t done, uint64_t total) {
    if (const auto now = std::chrono::steady_clock::now(); now - shown > 1s && total > 0) {
      shown = now;
      std::ignore =
          write_all(STDERR_FILENO, fmt::format("Importing {}: {}%\n", name, done * 100 / total));
    }
  };
  TRY(node::ImageStore(data_dir.images()).import(name, archive, show));
  return {};
}

Result<> import_image(const std::string& name, const std::string& archive,
                      const std::string& data_dir) {
  if (data_dir.empty()) {
    net::Loop loop;
    TRY(run_to_end(loop, upload_archive(loop, name, archive)));
  } else {
    TRY(open_file(archive, O_RDONLY));  // Before a folder is made for it.
    TRY_ASSIGN(const DataDir folder, DataDir::open_or_create(data_dir));
    TRY(node::take_rights_for(folder.path()));
    TRY(import_into(folder, name, archive));
  }
  return print(fmt::format("image {} imported\n", name));
}

}  // namespace sandbar::cli

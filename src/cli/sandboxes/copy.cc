#include <csignal>

#include "base/printable.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/sandboxes/local_archive.h"
#include "cli/sandboxes/remote_program.h"
#include "cli/sandboxes/stdio.h"

namespace sandbar::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostComplaintBytes = 2048;

struct CopyOptions {
  std::string source;
  std::string target;
  std::string user;
};

struct Location {
  std::string id;  // Empty for this machine.
  std::string path;

  static Location of(std::string_view text) {
    const auto [id, path] = cut(text, ':');
    if (id == text || id.empty() || id.find('/') != std::string_view::npos) {
      return {"", std::string(text)};
    }
    return {std::string(id), std::string(path.empty() ? "." : path)};
  }

  // Its last name. "." stands for a folder's contents.
  [[nodiscard]] std::string name() const {
    const std::string_view whole = std::string_view(path).substr(0, path.find_last_not_of('/') + 1);
    const std::string_view last = whole.substr(whole.rfind('/') + 1);
    return std::string(last.empty() || last == ".." || whole == "~" ? "." : last);
  }
};

// Runs a tar to its end. `archive` is given its output.
Task<Result<>> follow_tar(RemoteProgram& tar, net::Stream* archive) {
  std::string complaints;
  for (;;) {
    CO_TRY_ASSIGN(const RemoteProgram::Output output, co_await tar.read());
    if (output.bytes.empty()) break;
    if (output.is_error) {
      if (complaints.size() < kMostComplaintBytes) complaints += output.bytes;
    } else if (archive != nullptr) {
      // The reader leaves at the closing mark, before the padding, and reports its own failures.
      std::ignore = co_await archive->write(output.bytes);
    }
  }
  if (tar.exit_code() == 0) co_return Result<>();
  const bool denied = complaints.find("Permission denied") != std::string::npos;
  co_return fail(Code::kInvalid, "in the sandbox: {}{}",
                 printable(trim(complaints).substr(0, kMostComplaintBytes)),
                 denied ? ". With -u root it may" : "");
}

class Copy {
 public:
  Copy(RemoteSandbox& sandbox, std::string user) : sandbox_(sandbox), user_(std::move(user)) {}

  Task<Result<>> upload(Location source, Location target) {
    std::string name = source.name();
    std::error_code failure;
    const fs::file_status status = fs::status(source.path, failure);
    if (!fs::exists(status)) co_return fail(Code::kNotFound, "there is no {}", quote(source.path));
    const Path from = fs::canonical(source.path, failure);
    if (failure || (!fs::is_directory(status) && !fs::is_regular_file(status))) {
      co_return fail(Code::kInvalid, "{} is no file or folder: pipe it to `sandbar exec -i`",
                     quote(source.path));
    }

    Result<Json> folder = co_await stat(target.path);
    if (!folder && !folder.failed_with(Code::kNotFound)) co_return folder.error();
    if (!folder || !is_folder(*folder)) {
      CO_TRY(check_target(fs::is_directory(status), folder.has_value(), target));
      name = target.name();
      folder = co_await stat(without_slash(target.path).parent_path() / ".");
      CO_TRY(folder);
    } else if (const Result<Json> old = co_await stat(Path(target.path) / name);
               old && is_folder(*old) != fs::is_directory(status)) {
      co_return fail(Code::kInvalid, "a file and a folder cannot replace each other: {}",
                     quote(name));
    }
    ProgramOrder order{.words = {"tar", "-xpof", "-"}, .user = user_, .takes_input = true};
    order.workdir = JsonView(*folder)["entry"]["path"].text();
    CO_TRY_ASSIGN(RemoteProgram tar, co_await start_tar(order));
    CO_TRY_ASSIGN(auto ends, stream_to_thread(sandbox_.loop()));
    Slot<Result<>> packed(sandbox_.loop());
    TaskGroup beside;
    beside.spawn(
        fill_slot(packed, aside(std::bind_front(pack_as, from, name), std::move(ends.second))));
    TaskGroup feeding;
    feeding.spawn(feed(tar, *ends.first));
    const Result<> unpacked = co_await follow_tar(tar, nullptr);
    feeding.cancel();
    // A failure here cuts the archive short, and one there leaves the rest of it unread.
    std::string unread(size_t{64} << 10U, '\0');
    for (Result<size_t> count = 1; unpacked && count && *count > 0;) {
      count = co_await ends.first->read(unread);
    }
    ends.first.reset();
    const Result<> local = co_await packed.take();
    co_return local || local.error().os_error == EPIPE ? unpacked : local;
  }

  Task<Result<>> download(Location source, Location target) {
    CO_TRY_ASSIGN(const Json entry, co_await stat(source.path));
    const std::string name = source.name();
    const JsonView found = JsonView(entry)["entry"];
    const Path path = without_slash(found["symlinkTarget"].text(found["path"].text()));
    std::error_code failure;
    Path place = fs::absolute(target.path);
    if (fs::is_directory(place, failure)) {
      place = fs::canonical(place, failure);
      if (name != ".") place /= name;
    } else {
      CO_TRY(check_target(is_folder(entry), fs::exists(place, failure), target));
      place = fs::canonical(without_slash(place).parent_path(), failure) / target.name();
      if (!failure && name == ".") fs::create_directory(place, failure);
    }
    if (failure) co_return from_errno(failure.value(), "copy to " + quote(target.path));

    const std::string member = name == "." || !path.has_filename() ? "." : path.filename().native();
    ProgramOrder order{.words = {"tar", "-cf", "-", "./" + member}, .user = user_};
    order.workdir = member == "." ? path : path.parent_path();
    order.variables.emplace("TAR_OPTIONS", "--no-unquote");
    CO_TRY_ASSIGN(RemoteProgram tar, co_await start_tar(order));
    CO_TRY_ASSIGN(auto ends, stream_to_thread(sandbox_.loop()));
    Slot<Result<>> unpacked(sandbox_.loop());
    TaskGroup beside;
    beside.spawn(fill_slot(
        unpacked, aside(std::bind_front(unpack_to, place, member), std::move(ends.second))));
    const Result<> packed = co_await follow_tar(tar, ends.first.get());
    ends.first->close_write();
    const Result<> local = co_await unpacked.take();
    co_return packed ? local : packed;
  }

 private:
  static Path without_slash(const Path& path) {
    return path.has_filename() ? path : path.parent_path();
  }

  static bool is_folder(JsonView answer) {
    return answer["entry"]["type"].text() == "FILE_TYPE_DIRECTORY";
  }

  // Of a target that is not a folder.
  static Result<> check_target(bool source_is_folder, bool exists, const Location& target) {
    if (source_is_folder && exists) {
      return fail(Code::kInvalid, "a folder cannot replace the file {}", quote(target.path));
    }
    if (!source_is_folder && target.path.ends_with('/')) {
      return fail(Code::kNotFound, "there is no folder {}", quote(target.path));
    }
    return {};
  }

  static Task<> feed(RemoteProgram& tar, net::Stream& archive) {
    std::ignore = co_await tar.feed(archive);
  }

  Task<Result<>> aside(std::function<Result<>(int)> work, Fd end) {
    return offload(sandbox_.loop(),
                   [work = std::move(work), end = std::make_shared<Fd>(std::move(end))] {
                     return work(end->get());
                   });
  }

  Task<Result<Json>> stat(const std::string& path) {
    return sandbox_.call("filesystem.Filesystem/Stat", JsonObject{{"path", path}}, user_);
  }

  Task<Result<RemoteProgram>> start_tar(const ProgramOrder& order) {
    Result<RemoteProgram> tar = co_await RemoteProgram::start(sandbox_, order);
    if (!tar) co_return tar.error().within("run tar in the sandbox");
    co_return std::move(tar);
  }

  RemoteSandbox& sandbox_;
  std::string user_;
};

Task<Result<>> copy_files(net::Loop& loop, const CopyOptions& options) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  const Location source = Location::of(options.source);
  const Location target = Location::of(options.target);
  if (source.id.empty() == target.id.empty() || source.path.empty() || target.path.empty()) {
    co_return fail(
        Code::kInvalid,
        "give one ID:PATH and one local path. Begin a local one that has a colon with ./");
  }
  if (options.source == "-" || options.target == "-") {
    co_return fail(Code::kInvalid, "for a stream, use `sandbar exec -i ID tar ...` or `cat`");
  }
  CO_TRY_ASSIGN(const ApiClient api, ApiClient::from_environment(loop));
  CO_TRY_ASSIGN(RemoteSandbox sandbox,
                co_await RemoteSandbox::find_running(api, source.id + target.id));
  Copy copy(sandbox, options.user);
  if (source.id.empty()) co_return co_await copy.upload(source, target);
  co_return co_await copy.download(source, target);
}

}  // namespace

Command copy_command() {
  const auto options = std::make_shared<CopyOptions>();
  return {"cp",
          "Copy a file or a folder into a sandbox, or out of it",
          {required(flag("source", "PATH or ID:PATH. FOLDER/. is its contents", options->source)),
           required(flag("target", "ID:PATH or PATH", options->target)),
           flag("-u,--user", "Who reads or owns them in the sandbox", options->user),
           ignored_switch("-r,--recursive")},
          on_a_loop(copy_files, options)};
}

}  // namespace sandbar::cli

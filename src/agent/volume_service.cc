#include "agent/volume_service.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <filesystem>

#include "agent/body.h"
#include "agent/bounds.h"
#include "agent/reply.h"
#include "agent/transfer.h"
#include "agent/tree.h"
#include "base/volume_protocol.h"

namespace sandbar::agent {
namespace {

// The account that E2B's sandboxes work as.
constexpr uint32_t kUsualVolumeOwner = 1000;
constexpr uint32_t kLargestId = UINT32_MAX - 1;  // The next means "as it is" to chown.

// What a request may set of a file.
struct Ownership {
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  std::optional<uint32_t> mode;

  Result<> set(std::string_view name, std::string_view text) {
    const uint32_t most = name == "mode" ? ALLPERMS : kLargestId;
    const auto number = parse_number<uint32_t>(text);
    if (!number || *number > most) {
      return fail(Code::kInvalid, "{}: must be a number from 0 to {}", name, most);
    }
    (name == "uid" ? uid : (name == "gid" ? gid : mode)) = number;
    return {};
  }
  static bool has_field(std::string_view name) {
    return name == "uid" || name == "gid" || name == "mode";
  }
  [[nodiscard]] Account owner() const {
    return {.uid = uid.value_or(kUsualVolumeOwner), .gid = gid.value_or(kUsualVolumeOwner)};
  }
};

struct VolumeQuery {
  std::string path;
  Ownership ownership;
  bool force = false;
  size_t depth = 1;
};

Result<VolumeQuery> read_volume_query(const net::RequestHead& request) {
  VolumeQuery query;
  for (const auto& [name, value] : request.query()) {
    if (name == "path") {
      if (value.empty()) break;
      TRY_ASSIGN(query.path, (Caller{Accounts("", "")}.resolve("/" + value)));
    } else if (Ownership::has_field(name)) {
      TRY(query.ownership.set(name, value));
    } else if (name == "force") {
      query.force = equal_ignoring_case(value, "true");
      if (!query.force && !equal_ignoring_case(value, "false")) {
        return fail(Code::kInvalid, "force: must be true or false");
      }
    } else if (name == "depth") {
      const auto depth = parse_number<uint32_t>(value);
      if (!depth) return fail(Code::kInvalid, "depth: must be a number");
      query.depth = std::max<size_t>(*depth, 1);
    } else {
      return fail(Code::kInvalid, "{}: unknown parameter", quote(name));
    }
  }
  if (query.path.empty()) return fail(Code::kInvalid, "path is required");
  return query;
}

// Of the system call that has just failed.
Error failure_at(const std::string& path) {
  const int cause = errno;
  if (cause == ENOENT || cause == ENOTDIR) {
    return fail(Code::kNotFound, "path {} does not exist", quote(path));
  }
  if (cause == EEXIST) return fail(Code::kAlreadyExists, "path {} already exists", quote(path));
  return from_errno(cause, quote(path));
}

std::string format_file_time(const timespec& time) {
  // Clients cannot read a year that has other than four digits.
  const int64_t seconds = std::clamp<int64_t>(time.tv_sec, 0, 253'402'300'799);
  return format_time(Time(std::chrono::seconds(seconds) + Duration(time.tv_nsec / 1000)), 6);
}

std::string_view volume_type_of(mode_t mode) {
  if (S_ISREG(mode)) return "file";
  if (S_ISDIR(mode)) return "directory";
  return S_ISLNK(mode) ? "symlink" : "unknown";
}

Result<std::string> describe_in_volume(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return failure_at(path);
  JsonObject entry{{"name", base_name(path)},
                   {"path", path},
                   {"type", volume_type_of(status.st_mode)},
                   {"size", int64_t{status.st_size}},
                   {"mode", int64_t{status.st_mode & ALLPERMS}},
                   {"uid", int64_t{status.st_uid}},
                   {"gid", int64_t{status.st_gid}},
                   {"atime", format_file_time(status.st_atim)},
                   {"mtime", format_file_time(status.st_mtim)},
                   {"ctime", format_file_time(status.st_ctim)}};
  if (S_ISLNK(status.st_mode)) {
    std::array<char, PATH_MAX> target;
    const ssize_t size = ::readlink(path.c_str(), target.data(), target.size());
    if (size >= 0) entry["target"] = std::string_view(target.data(), size);
  }
  return to_json(entry);
}

// The owner goes first, since changing it clears the set-id bits.
Result<> apply_ownership(const std::string& path, const Ownership& wanted) {
  if ((wanted.uid || wanted.gid) &&
      ::chown(path.c_str(), wanted.uid.value_or(-1), wanted.gid.value_or(-1)) != 0) {
    if (errno == EINVAL) return fail(Code::kInvalid, "the uid or gid is past what sandboxes have");
    return failure_at(path);
  }
  if (wanted.mode && ::chmod(path.c_str(), *wanted.mode) != 0) return failure_at(path);
  return {};
}

// For what has just been made. A file system that squashes root keeps its own idea of the owner.
Result<> apply_first_ownership(const std::string& path, const Ownership& wanted,
                               const Account& usual) {
  std::ignore = ::chown(path.c_str(), usual.uid, usual.gid);
  return apply_ownership(path, wanted);
}

Result<> make_volume_parents(const VolumeQuery& query) {
  const std::string& path = query.path;
  const Account owner = query.ownership.owner();
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string parent = path.substr(0, end);
    if (::mkdir(parent.c_str(), 0755) == 0) {
      TRY(apply_first_ownership(parent, {}, owner));
    } else if (errno != EEXIST) {
      return failure_at(parent);
    }
  }
  return {};
}

Result<> make_volume_folder(const VolumeQuery& query) {
  if (query.force) TRY(make_volume_parents(query));
  if (::mkdir(query.path.c_str(), 0755) == 0) {
    return apply_first_ownership(query.path, query.ownership, query.ownership.owner());
  }
  Error failure = failure_at(query.path);
  if (query.force && open_folder(query.path, /*follow_link=*/true)) return {};
  return failure;
}

Task<Result<std::string>> list_volume_folder(Executor& executor, const VolumeQuery& query) {
  std::string listing;
  size_t count = 0;
  const Visitor add = [&](const FolderItem& item) -> Result<> {
    if (++count > kMaxListedEntries || listing.size() > kMaxListingBytes) {
      return fail(Code::kInvalid, "the listing has more than {} entries or {} MiB",
                  kMaxListedEntries, kMaxListingBytes / kMebibyte);
    }
    const Result<std::string> entry = describe_in_volume(join_path(query.path, item.name));
    if (entry) listing.append(listing.empty() ? "" : ",").append(*entry);
    return {};
  };
  CO_TRY(co_await walk_tree(executor, query.path, query.depth, add));
  co_return "[" + listing + "]";
}

Result<> put_in_place(const std::string& draft, const VolumeQuery& query) {
  if (!query.force) {
    // Unlike a rename, this fails if another writer was first. Some file systems have no links.
    if (::link(draft.c_str(), query.path.c_str()) == 0) return {};
    if (errno == EEXIST) return failure_at(query.path);
  }
  if (::rename(draft.c_str(), query.path.c_str()) != 0) return failure_at(query.path);
  return {};
}

// Under another name until it is whole, so that an upload that fails loses nothing.
Task<Result<>> write_volume_file(Executor& executor, net::Exchange& exchange,
                                 const VolumeQuery& query) {
  const std::string& path = query.path;
  Account owner = query.ownership.owner();
  mode_t mode = 0644;
  if (struct stat old{}; ::lstat(path.c_str(), &old) == 0) {
    if (S_ISDIR(old.st_mode) || !query.force) {
      co_return fail(Code::kAlreadyExists, "path {} {}", quote(path),
                     S_ISDIR(old.st_mode) ? "is a directory" : "already exists: force replaces it");
    }
    if (S_ISREG(old.st_mode)) {
      owner = {.uid = old.st_uid, .gid = old.st_gid};
      mode = old.st_mode & ACCESSPERMS;
    }
  }
  CO_TRY_ASSIGN(Body body, Body::of(executor, exchange));
  if (query.force) CO_TRY(make_volume_parents(query));
  const std::string draft = fmt::format("{}/.sandbar-upload-{}", path.substr(0, path.rfind('/')),
                                        random_name(executor, 12));
  const Fd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) co_return failure_at(draft.substr(0, std::max<size_t>(draft.rfind('/'), 1)));
  const Subscription tidy([&draft] { ::unlink(draft.c_str()); });
  for (;;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await body.read());
    if (piece.empty()) break;
    CO_TRY(write_all(file.get(), piece));
  }
  if (::fdatasync(file.get()) != 0) co_return failure_at(path);
  std::ignore = ::fchmod(file.get(), mode);
  CO_TRY(apply_first_ownership(draft, query.ownership, owner));
  co_return put_in_place(draft, query);
}

Task<Result<>> change_volume_path(net::Exchange& exchange, const std::string& path) {
  CO_TRY_ASSIGN(const std::string text, co_await exchange.read_body(kKibibyte));
  CO_TRY_ASSIGN(const Json body, parse_json(text));
  if (!body.is_object()) co_return fail(Code::kInvalid, "the request's body must be a JSON object");
  Ownership wanted;
  for (const auto& [name, value] : body.get_object()) {
    if (!Ownership::has_field(name))
      co_return fail(Code::kInvalid, "{}: unknown field", quote(name));
    if (!value.is_null()) CO_TRY(wanted.set(name, to_json(value)));
  }
  co_return apply_ownership(path, wanted);
}

bool is_new_volume() {
  std::error_code failed;
  for (std::filesystem::directory_iterator entry("/", failed), end; !failed && entry != end;
       entry.increment(failed)) {
    if (entry->path().filename() != "lost+found") return false;
  }
  struct stat top{};
  return !failed && ::stat("/", &top) == 0 && top.st_uid == 0;
}

}  // namespace

bool serves_volume(const Settings& settings) {
  return settings.environment().contains(volume_protocol::kVariable);
}

Result<> enter_volume(const Settings& settings) {
  const std::string& folder = settings.environment().at(std::string(volume_protocol::kVariable));
  if (::chdir(folder.c_str()) != 0 || ::chroot(".") != 0) {
    return os_fail("make the volume at {} the root", quote(folder));
  }
  // Provisioners leave a new volume to root alone. Where this fails, its class has the last word.
  if (is_new_volume()) std::ignore = ::chmod("/", ACCESSPERMS);
  return {};
}

Task<Result<>> serve_volume(Executor& executor, net::Exchange& exchange) {
  const net::RequestHead& request = exchange.request();
  const std::string_view method =
      request.method == "HEAD" ? "GET" : std::string_view(request.method);
  const auto is = [&](std::string_view wanted_method, std::string_view resource) {
    return method == wanted_method &&
           request.path() == fmt::format("{}{}", volume_protocol::kPathPrefix, resource);
  };
  if (!request.path().starts_with(volume_protocol::kPathPrefix)) {
    co_return fail(Code::kUnsupported, "this agent serves a volume, and nothing else");
  }
  CO_TRY_ASSIGN(const VolumeQuery query, read_volume_query(request));
  if (is("GET", "file")) co_return co_await send_file(executor, exchange, query.path);
  if (is("GET", "dir")) {
    CO_TRY_ASSIGN(std::string listing, co_await list_volume_folder(executor, query));
    co_await reply(exchange, 200, std::move(listing));
    co_return {};
  }
  if (is("DELETE", "path")) {
    if (query.path == "/") co_return fail(Code::kInvalid, "a volume's root cannot be removed");
    CO_TRY(describe_in_volume(query.path));
    CO_TRY(co_await remove_tree(executor, query.path));
    co_await reply(exchange, 204);
    co_return {};
  }
  if (is("PUT", "file")) {
    CO_TRY(co_await write_volume_file(executor, exchange, query));
  } else if (is("POST", "dir")) {
    CO_TRY(make_volume_folder(query));
  } else if (is("PATCH", "path")) {
    CO_TRY(co_await change_volume_path(exchange, query.path));
  } else if (!is("GET", "path")) {
    co_return fail(Code::kUnsupported, "a volume has no route {} {}", method,
                   quote(request.path()));
  }
  CO_TRY_ASSIGN(std::string entry, describe_in_volume(query.path));
  co_await reply(exchange, method == "PUT" || method == "POST" ? 201 : 200, std::move(entry));
  co_return {};
}

}  // namespace sandbar::agent

#include "node/images/image_store.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/json.h"
#include "node/images/image_name.h"
#include "node/images/layer_tree.h"
#include "node/images/manifest.h"
#include "node/images/unpack.h"

// The folder holds names/<hash of a name>, each a JSON record of all that find() gives;
// layers/<chain id>; and, during an import, work/.
namespace sandbar::node {
namespace images {
namespace {

Path record_path(const Path& folder, std::string_view canonical) {
  return folder / "names" / to_hex(sha256(canonical));
}

Image image_of(const Path& folder, JsonView record) {
  const JsonView settings = record["settings"];
  Image image{.id = record["id"].string(),
              .env = settings["Env"].strings(),
              .entrypoint = settings["Entrypoint"].strings(),
              .cmd = settings["Cmd"].strings(),
              .user = settings["User"].string(),
              .workdir = settings["WorkingDir"].string()};
  for (const JsonView layer : record["layers"].items()) {
    image.layers.push_back(folder / "layers" / layer.text());
  }
  return image;
}

Source hashed(Source source, Sha256& hash) {
  return [source = std::move(source), &hash] {
    auto bytes = source();
    if (bytes) hash.update(*bytes);
    return bytes;
  };
}

Result<> unpack_checked(Source stored, const LayerBlob& blob, const Path& root,
                        std::span<const Path> lower, const ImageLimits& limits) {
  Sha256 stored_hash;
  Sha256 tar_hash;
  const bool has_own_digest = !blob.digest.empty() && blob.digest != blob.diff_id;
  if (has_own_digest) stored = hashed(std::move(stored), stored_hash);
  const Source tar = hashed(decompress(std::ref(stored), limits.bytes), tar_hash);
  TRY(unpack_layer(std::ref(tar), root, lower, limits));
  // Digests cover the padding too.
  TRY(drain(tar));
  TRY(drain(stored));
  if (has_own_digest) TRY(check_digest(blob.digest, as_digest(stored_hash.finish())));
  return check_digest(blob.diff_id, as_digest(tar_hash.finish()));
}

// One import. It holds the folder's lock, and takes away what it has not published.
class Import {
 public:
  Import(Path folder, const ImageLimits& limits) : folder_(std::move(folder)), limits_(limits) {}
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import() {
    if (!lock_) return;
    std::error_code ignored;
    // Moved first, so that a crash in between leaves no part of a layer under its name.
    for (const Path& name : drafts_) {
      std::filesystem::rename(folder_ / "layers" / name, work() / name, ignored);
    }
    std::filesystem::remove_all(work(), ignored);
  }

  Result<Image> run(std::string_view name, const Path& path, const ImageStore::Progress& progress) {
    TRY_ASSIGN(Fd file, open_file(path, O_RDONLY | O_NONBLOCK));
    struct stat status{};
    if (::fstat(file.get(), &status) != 0) return os_fail("stat {}", path.native());
    if (!S_ISREG(status.st_mode)) return fail(Code::kInvalid, "the archive must be a regular file");
    const auto report = [&](double part) {
      if (!progress) return;
      progress(static_cast<uint64_t>(part * static_cast<double>(status.st_size)), status.st_size);
    };
    TRY(begin());

    // Writing out a compressed archive counts as the first half of the work.
    double opened = 0;
    const Meter opening = [&](double part) { report(opened = part / 2); };
    TRY_ASSIGN(const auto archive,
               ImageArchive::open(std::move(file), work() / "archive", limits_.bytes, opening));
    TRY_ASSIGN(const Manifest manifest, read_manifest(archive, name));
    const Meter unpacking = [&](double part) { report(opened + (part * (1 - opened))); };
    TRY_ASSIGN(const auto layers, add_layers(archive, manifest.layers, unpacking));

    Json record;
    place(record, {"name"}) = name;
    place(record, {"id"}) = manifest.id;
    place(record, {"layers"}) = json_of(layers);
    for (const char* field : {"Env", "Entrypoint", "Cmd", "User", "WorkingDir"}) {
      place(record, {"settings", field}) = JsonView(manifest.settings)[field].json();
    }
    TRY(publish(record_path(folder_, name), to_json(record)));
    report(1);
    return image_of(folder_, record);
  }

 private:
  [[nodiscard]] Path work() const { return folder_ / "work"; }

  Result<> begin() {
    TRY(make_dirs(folder_));
    TRY_ASSIGN(Fd lock, open_file(folder_, O_RDONLY | O_DIRECTORY));
    // Layers hold setuid programs that root owns.
    if (::fchmod(lock.get(), 0700) != 0) return os_fail("close {} to others", folder_.native());
    if (TEMP_FAILURE_RETRY(::flock(lock.get(), LOCK_EX)) != 0) {
      return os_fail("lock {}", folder_.native());
    }
    lock_ = std::move(lock);
    std::error_code error;
    std::filesystem::remove_all(work(), error);  // What a crash left.
    if (error) return from_errno(error.value(), "remove " + work().native());
    for (const char* part : {"names", "layers", "work"}) TRY(make_dirs(folder_ / part));
    return {};
  }

  // Unpacks the layers that are not here yet, and returns the names of those to stack.
  Result<std::vector<std::string>> add_layers(const ImageArchive& archive,
                                              const std::vector<LayerBlob>& blobs,
                                              const Meter& meter) {
    if (blobs.size() > limits_.layers) {
      return fail(Code::kTooLarge, "more than {} layers", limits_.layers);
    }
    double total = 1;
    for (const LayerBlob& blob : blobs) total += static_cast<double>(blob.member.size);
    double done = 0;
    std::vector<Path> stack;
    std::string chain;
    for (const LayerBlob& blob : blobs) {
      // A layer's form depends on those below it, and overlayfs refuses one folder twice.
      chain = chain.empty() ? blob.diff_id : as_digest(sha256(chain + " " + blob.diff_id));
      const Path name = cut(chain, ':').second;
      const auto size = static_cast<double>(blob.member.size);
      Path root = folder_ / "layers" / name;
      if (!stat_entry(AT_FDCWD, root)) {
        root = work() / name;
        drafts_.push_back(name);
        const Meter share = [&](double part) { meter((done + (part * size)) / total); };
        auto made = unpack_checked(archive.stream(blob.member, share), blob, root, stack, limits_);
        if (!made) return made.error().within("layer " + blob.diff_id);
      }
      done += size;
      // Overlayfs pays no heed to the mark on a layer's root.
      TRY_ASSIGN(const Fd top, open_folder(AT_FDCWD, root.native()));
      if (is_opaque(top.get())) stack.clear();
      stack.push_back(root);
    }
    std::vector<std::string> names(stack.size());
    std::ranges::transform(stack, names.begin(), [](const Path& root) { return root.filename(); });
    return names;
  }

  // Contents reach the disk before the layers' names, and those before the image's.
  Result<> publish(const Path& path, std::string_view record) {
    if (!drafts_.empty()) {
      ::unlink((work() / "archive").c_str());  // Not worth syncing.
      if (::syncfs(lock_.get()) != 0) return os_fail("sync {}", folder_.native());
      for (const Path& name : drafts_) {
        std::error_code error;
        std::filesystem::rename(work() / name, folder_ / "layers" / name, error);
        if (error) return from_errno(error.value(), "move a layer into place");
      }
      TRY_ASSIGN(const Fd layers, open_folder(lock_.get(), std::string("layers")));
      if (::fsync(layers.get()) != 0) return os_fail("sync {}", folder_.native());
    }
    const auto is_recorded = [&] {
      const auto present = read_file(path);
      return present && *present == record;
    };
    Result<> written;
    if (!is_recorded()) written = replace_file(path, record);
    if (written || is_recorded()) drafts_.clear();
    return written;
  }

  Path folder_;
  ImageLimits limits_;
  Fd lock_;
  std::vector<Path> drafts_;
};

}  // namespace
}  // namespace images

Result<Image> ImageStore::find(std::string_view name) const {
  TRY_ASSIGN(const std::string canonical, images::canonical_name(name));
  const Path path = images::record_path(folder_, canonical);
  const auto text = read_file(path);
  if (text.failed_with(Code::kNotFound)) {
    return fail(Code::kNotFound, "image {} was not found: add it with `sandbar image import`",
                quote(name));
  }
  if (!text) return text.error();
  const auto record = parse_json(*text);
  if (!record) return fail(Code::kInternal, "{}: {}", path.native(), record.error().message);
  return images::image_of(folder_, *record);
}

Result<Image> ImageStore::import(std::string_view name, const Path& archive,
                                 const Progress& progress) {
  TRY_ASSIGN(const std::string canonical, images::canonical_name(name));
  auto image = images::Import(folder_, limits_).run(canonical, archive, progress);
  if (!image) return image.error().within(fmt::format("import image {}", quote(name)));
  return image;
}

}  // namespace sandbar::node

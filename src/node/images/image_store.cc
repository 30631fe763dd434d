#include "node/images/image_store.h"

#include <sys/stat.h>
#include <unistd.h>

#include "node/images/image_name.h"
#include "node/images/layer_tree.h"
#include "node/images/layers.h"
#include "node/images/record.h"

namespace sandbar::node {
namespace images {
namespace {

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
    for (const std::string& name : drafts_) {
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

    const Record record{.name = std::string(name),
                        .image = image_of(folder_, manifest.id, manifest.settings, layers)};
    TRY(publish(record_path(folder_, name), record.to_text()));
    report(1);
    return record.image;
  }

 private:
  [[nodiscard]] Path work() const { return folder_ / "work"; }

  Result<> begin() {
    TRY_ASSIGN(lock_, lock_images(folder_));
    std::error_code error;
    std::filesystem::remove_all(work(), error);  // What a crash left.
    if (error) return from_errno(error.value(), "remove " + work().native());
    return make_dirs(work());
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
    std::string name;
    for (const LayerBlob& blob : blobs) {
      name = layer_name(name, blob.diff_id);
      const auto size = static_cast<double>(blob.member.size);
      Path root = folder_ / "layers" / name;
      if (!stat_entry(AT_FDCWD, root)) {
        root = work() / name;
        drafts_.push_back(name);
        const Meter share = [&](double part) { meter((done + (part * size)) / total); };
        auto made = make_layer(archive.stream(blob.member, share), blob, root, stack, limits_);
        if (!made) return made.error().within("layer " + blob.diff_id);
      }
      done += size;
      TRY(stack_layer(stack, root));
    }
    return names_of(stack);
  }

  // Contents reach the disk before the layers' names, and those before the image's.
  Result<> publish(const Path& path, std::string_view record) {
    if (!drafts_.empty()) {
      ::unlink((work() / "archive").c_str());  // Not worth syncing.
      TRY(publish_layers(folder_, work(), drafts_));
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
  std::vector<std::string> drafts_;
};

}  // namespace
}  // namespace images

Result<Image> ImageStore::find(std::string_view name) const {
  TRY_ASSIGN(const std::string canonical, images::canonical_name(name));
  const auto record = images::read_record(folder_, images::record_path(folder_, canonical));
  if (record.failed_with(Code::kNotFound)) {
    return fail(Code::kNotFound, "image {} was not found: add it with `sandbar image import`",
                quote(name));
  }
  if (!record) return record.error();
  return record->image;
}

Result<Image> ImageStore::import(std::string_view name, const Path& archive,
                                 const Progress& progress) {
  TRY_ASSIGN(const std::string canonical, images::canonical_name(name));
  auto image = images::Import(folder_, limits_).run(canonical, archive, progress);
  if (!image) return image.error().within(fmt::format("import image {}", quote(name)));
  return image;
}

}  // namespace sandbar::node

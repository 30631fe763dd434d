#include "archives.h"

#include <archive.h>
#include <archive_entry.h>
#include <sched.h>
#include <sys/mount.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/digest.h"
#include "node/images/image_name.h"
#include "node/images/manifest.h"

namespace sandbar::node::images {
namespace {

void write_entry(archive* writer, const TarEntry& source) {
  archive_entry* entry = archive_entry_new();
  archive_entry_set_pathname(entry, source.name.c_str());
  archive_entry_set_mode(entry, source.mode);
  archive_entry_set_uid(entry, source.uid);
  archive_entry_set_gid(entry, source.gid);
  archive_entry_set_mtime(entry, kEntryTime, 0);
  const bool has_content = S_ISREG(source.mode) && !source.hard_link;
  archive_entry_set_size(entry, has_content ? std::ssize(source.content) + source.hole : 0);
  if (source.hole > 0) archive_entry_sparse_add_entry(entry, 0, std::ssize(source.content));
  if (source.hard_link) archive_entry_set_hardlink(entry, source.content.c_str());
  if (S_ISLNK(source.mode)) archive_entry_set_symlink(entry, source.content.c_str());
  for (const auto& [name, value] : source.xattrs) {
    archive_entry_xattr_add_entry(entry, name.c_str(), value.data(), value.size());
  }
  EXPECT_GE(archive_write_header(writer, entry), ARCHIVE_WARN) << source.name;
  if (has_content) archive_write_data(writer, source.content.data(), source.content.size());
  archive_entry_free(entry);
}

std::string write_archive(int format, int filter, const Entries& entries) {
  std::string bytes;
  const auto append = [](archive*, void* out, const void* data, size_t size) {
    static_cast<std::string*>(out)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  archive* writer = archive_write_new();
  archive_write_set_format(writer, format);
  if (filter == ARCHIVE_FILTER_ZSTD) {
    archive_write_add_filter_zstd(writer);
  } else {
    archive_write_add_filter(writer, filter);
  }
  archive_write_set_bytes_in_last_block(writer, 1);
  EXPECT_EQ(archive_write_open(writer, &bytes, nullptr, append, nullptr), ARCHIVE_OK);
  for (const TarEntry& entry : entries) write_entry(writer, entry);
  archive_write_free(writer);
  return bytes;
}

Json index_of(JsonArray descriptors) {
  Json index;
  place(index, {"manifests"}) = std::move(descriptors);
  return index;
}

}  // namespace

TarEntry folder_entry(std::string name, mode_t mode) {
  return {.name = std::move(name), .mode = S_IFDIR | mode};
}

TarEntry symlink_entry(std::string name, std::string target) {
  return {.name = std::move(name), .content = std::move(target), .mode = S_IFLNK | 0777};
}

TarEntry hard_link_entry(std::string name, std::string target) {
  return {.name = std::move(name), .content = std::move(target), .hard_link = true};
}

std::string tar_of(const Entries& entries) {
  return write_archive(ARCHIVE_FORMAT_TAR_PAX_RESTRICTED, ARCHIVE_FILTER_NONE, entries);
}

std::string compressed(std::string_view bytes, Compression compression) {
  constexpr std::array kFilters{ARCHIVE_FILTER_NONE, ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_ZSTD,
                                ARCHIVE_FILTER_XZ};
  return write_archive(ARCHIVE_FORMAT_RAW, kFilters.at(static_cast<size_t>(compression)),
                       {{.name = "data", .content = std::string(bytes)}});
}

std::string digest_of(std::string_view bytes) { return as_digest(sha256(bytes)); }

Json config_of(const std::vector<std::string>& layer_tars) {
  Json config;
  place(config, {"os"}) = "linux";
  place(config, {"architecture"}) = kArchitecture;
  for (const std::string& tar : layer_tars) {
    place_array(config, {"rootfs", "diff_ids"}).emplace_back(digest_of(tar));
  }
  return config;
}

Json OciLayout::add_blob(std::string bytes) {
  const std::string digest = digest_of(bytes);
  Json descriptor;
  place(descriptor, {"digest"}) = digest;
  place(descriptor, {"size"}) = bytes.size();
  blobs.push_back({fmt::format("./blobs/sha256/{}", cut(digest, ':').second), std::move(bytes)});
  return descriptor;
}

Json OciLayout::add_image(const Json& config, const std::vector<std::string>& layer_blobs) {
  Json manifest;
  for (const std::string& blob : layer_blobs) {
    place_array(manifest, {"layers"}).push_back(add_blob(blob));
  }
  place(manifest, {"config"}) = add_blob(to_json(config));
  return add_blob(to_json(manifest));
}

Json OciLayout::add_index(JsonArray descriptors) {
  return add_blob(to_json(index_of(std::move(descriptors))));
}

std::string OciLayout::archive(JsonArray descriptors) const {
  Entries files = blobs;
  files.push_back({"index.json", to_json(index_of(std::move(descriptors)))});
  return tar_of(files);
}

std::string oci_archive(const std::vector<Entries>& layers, Compression compression) {
  std::vector<std::string> tars;
  std::vector<std::string> blobs;
  for (const Entries& layer : layers) {
    tars.push_back(tar_of(layer));
    blobs.push_back(compressed(tars.back(), compression));
  }
  OciLayout layout;
  const Json image = layout.add_image(config_of(tars), blobs);
  return layout.archive(JsonArray(1, image));
}

Result<Image> ImageFixture::import(std::string_view archive, std::string_view name,
                                   const ImageStore::Progress& progress) const {
  const TempDir elsewhere;
  TRY(write_file(elsewhere.path() / "image.tar", archive));
  return ImageStore(folder_, limits_).import(name, elsewhere.path() / "image.tar", progress);
}

Result<Image> ImageFixture::find(std::string_view name) const {
  return ImageStore(folder_).find(name);
}

std::vector<std::string> ImageFixture::stored() const {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_)) {
    const std::string path = entry.path().lexically_relative(folder_);
    if (path != "names" && path != "layers") paths.push_back(path);
  }
  std::ranges::sort(paths);
  return paths;
}

void with_private_mounts(const std::function<void()>& body) {
  std::thread([&] {
    ASSERT_EQ(::unshare(CLONE_NEWNS), 0);
    ASSERT_EQ(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    body();
  }).join();
}

}  // namespace sandbar::node::images

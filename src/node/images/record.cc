#include "node/images/record.h"

#include "base/digest.h"
#include "base/encoding.h"
#include "node/images/layers.h"

namespace sandbar::node::images {
namespace {

constexpr int64_t kRecordVersion = 1;

}  // namespace

std::string Record::to_text() const {
  Json json = JsonObject{{"version", kRecordVersion}, {"name", name}, {"id", image.id}};
  place(json, {"layers"}) = json_of(names_of(image.layers));
  place(json, {"settings"}) = JsonObject{{"Env", json_of(image.env)},
                                         {"Entrypoint", json_of(image.entrypoint)},
                                         {"Cmd", json_of(image.cmd)},
                                         {"User", image.user},
                                         {"WorkingDir", image.workdir}};
  if (!image.stop_signal.empty()) place(json, {"settings", "StopSignal"}) = image.stop_signal;
  if (!imported()) {
    place(json, {"digest"}) = digest;
    place(json, {"readers"}) = JsonArray(readers.begin(), readers.end());
  }
  return to_json(json);
}

Image image_of(const Path& folder, std::string id, JsonView settings,
               std::span<const std::string> layers) {
  Image image{.id = std::move(id),
              .env = settings["Env"].strings(),
              .entrypoint = settings["Entrypoint"].strings(),
              .cmd = settings["Cmd"].strings(),
              .user = settings["User"].string(),
              .workdir = settings["WorkingDir"].string(),
              .stop_signal = settings["StopSignal"].string()};
  for (const std::string& layer : layers) image.layers.push_back(folder / "layers" / layer);
  return image;
}

Path record_path(const Path& folder, std::string_view canonical) {
  return folder / "names" / to_hex(sha256(canonical));
}

Result<Record> read_record(const Path& folder, const Path& path) {
  TRY_ASSIGN(const std::string text, read_file(path));
  const auto json = parse_json(text);
  if (!json) return fail(Code::kInternal, "{}: {}", path.native(), json.error().message);
  const JsonView fields(*json);
  if (fields["version"].integer() > kRecordVersion) {
    return fail(Code::kUnsupported, "{} was written by a newer release", path.native());
  }
  const auto readers = fields["readers"].strings();
  return Record{.name = fields["name"].string(),
                .image = image_of(folder, fields["id"].string(), fields["settings"],
                                  fields["layers"].strings()),
                .digest = fields["digest"].string(),
                .readers = {readers.begin(), readers.end()}};
}

}  // namespace sandbar::node::images

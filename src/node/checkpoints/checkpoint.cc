#include "node/checkpoints/checkpoint.h"

#include "base/digest.h"
#include "base/encoding.h"
#include "base/json.h"

namespace sandbar::node {
namespace {

constexpr size_t kLongestCheckpointId = 200;

Json json_of_part(const Part& part) {
  return JsonObject{{"name", part.name}, {"sum", part.sum}, {"bytes", part.bytes}};
}

Part part_of(JsonView json) {
  return {json["name"].string(), json["sum"].string(),
          static_cast<uint64_t>(json["bytes"].integer())};
}

Json json_of_root(const SavedRoot& root) {
  const Image& image = root.image;
  Json json = JsonObject{{"imageName", root.image_name}, {"imageId", image.id},
                         {"env", json_of(image.env)},    {"entrypoint", json_of(image.entrypoint)},
                         {"cmd", json_of(image.cmd)},    {"user", image.user},
                         {"workdir", image.workdir},     {"stopSignal", image.stop_signal}};
  for (const Path& layer : image.layers) {
    place_array(json, {"imageLayers"}).emplace_back(layer.filename().native());
  }
  for (const Part& part : root.layers) place_array(json, {"layers"}).push_back(json_of_part(part));
  return json;
}

SavedRoot root_of(JsonView json, const Path& layers) {
  SavedRoot root{.image_name = json["imageName"].string(),
                 .image = {.id = json["imageId"].string(),
                           .env = json["env"].strings(),
                           .entrypoint = json["entrypoint"].strings(),
                           .cmd = json["cmd"].strings(),
                           .user = json["user"].string(),
                           .workdir = json["workdir"].string(),
                           .stop_signal = json["stopSignal"].string()}};
  for (const JsonView name : json["imageLayers"].items()) {
    root.image.layers.push_back(layers / name.text());
  }
  for (const JsonView part : json["layers"].items()) root.layers.push_back(part_of(part));
  return root;
}

}  // namespace

std::vector<Part> Checkpoint::parts() const {
  std::vector<Part> all;
  for (const auto& [name, root] : roots)
    all.insert(all.end(), root.layers.begin(), root.layers.end());
  for (const auto& [name, part] : volumes) all.push_back(part);
  if (memory) all.insert(all.end(), {memory->processes, memory->shared});
  return all;
}

Result<> check_checkpoint_id(std::string_view id) {
  if (!id.empty() && id.size() <= kLongestCheckpointId &&
      id.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos) {
    return {};
  }
  return fail(Code::kInvalid, "{} cannot name a checkpoint: it takes 1 to {} of a-z, 0-9 and -",
              quote(id), kLongestCheckpointId);
}

// A line of JSON, and a line with its SHA-256.
std::string encode_checkpoint(const Checkpoint& checkpoint) {
  Json json = JsonObject{{"format", kCheckpointFormat}, {"id", checkpoint.id}};
  for (const auto& [name, root] : checkpoint.roots)
    place(json, {"roots", name}) = json_of_root(root);
  for (const auto& [name, part] : checkpoint.volumes) {
    place(json, {"volumes", name}) = json_of_part(part);
  }
  if (const auto& memory = checkpoint.memory) {
    place(json, {"memory"}) = JsonObject{{"tool", memory->tool},
                                         {"mounts", memory->mounts},
                                         {"processes", json_of_part(memory->processes)},
                                         {"shared", json_of_part(memory->shared)}};
  }
  const std::string line = to_json(json);
  return fmt::format("{}\n{}\n", line, to_hex(sha256(line)));
}

Result<Checkpoint> decode_checkpoint(std::string_view text, const Path& layers) {
  const auto [line, sum] = cut(text, '\n');
  const auto parsed = parse_json(line);
  const JsonView json = parsed ? JsonView(*parsed) : JsonView();
  if (json["format"].integer() > kCheckpointFormat) {
    return fail(Code::kUnsupported, "it has format {}, and this release reads up to {}: upgrade",
                json["format"].integer(), kCheckpointFormat);
  }
  if (!parsed || trim(sum) != to_hex(sha256(line))) {
    return fail(Code::kInvalid, "it is damaged: its record does not match its checksum");
  }
  Checkpoint checkpoint{.id = json["id"].string()};
  for (const auto& [name, root] : json["roots"].fields()) {
    checkpoint.roots[name] = root_of(root, layers);
  }
  for (const auto& [name, part] : json["volumes"].fields())
    checkpoint.volumes[name] = part_of(part);
  if (const JsonView memory = json["memory"]; memory.present()) {
    checkpoint.memory = {memory["tool"].string(), memory["mounts"].string(),
                         part_of(memory["processes"]), part_of(memory["shared"])};
  }
  return checkpoint;
}

}  // namespace sandbar::node

# shellcheck shell=bash
# Sourced by the recipes in images/, after tools/common.sh. Writes OCI archives without Docker.

# add_blob LAYOUT FILE MEDIA_TYPE [MORE_FIELDS]: moves the file in, and prints its descriptor.
add_blob() {
  local digest size
  digest=$(digest_of <"$2")
  size=$(stat -c %s "$2")
  mv "$2" "$1/blobs/sha256/$digest"
  printf '{"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s}' \
    "$3" "$digest" "$size"
}

# layer_of FOLDER: writes it to standard output as a tar file that is the same on every run.
layer_of() { tar -C "$1" -c --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner .; }

# write_image OUTPUT CONFIG: makes an image of the one layer on standard input. CONFIG is the JSON
# of its Env, User, Entrypoint and so on. The layer stays uncompressed, which makes an import several
# times quicker; a push compresses it.
write_image() (
  local layer config manifest
  mkdir -p "$(dirname "$1")"
  layout=$(mktemp -d "$1.XXXXXX")
  trap 'rm -rf "$layout"' EXIT
  mkdir -p "$layout/blobs/sha256"
  cat >"$layout/layer"
  layer=$(add_blob "$layout" "$layout/layer" layer.v1.tar)
  cat >"$layout/config" <<END
{"architecture":"$(dpkg --print-architecture)","os":"linux","config":$2,
 "rootfs":{"type":"layers","diff_ids":["sha256:$(ls "$layout/blobs/sha256")"]}}
END
  config=$(add_blob "$layout" "$layout/config" config.v1+json)
  cat >"$layout/manifest" <<END
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
 "config":$config,"layers":[$layer]}
END
  manifest=$(add_blob "$layout" "$layout/manifest" manifest.v1+json)
  echo "{\"schemaVersion\":2,\"manifests\":[$manifest]}" >"$layout/index.json"
  echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
  tar -C "$layout" -cf "$layout/image" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner \
    oci-layout index.json blobs
  mv "$layout/image" "$1"
)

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

# write_image OUTPUT CONFIG [LAYER...]: makes an image of these tar files, lowest first, or else of
# the one on standard input. CONFIG is the JSON of its Env, User, Entrypoint and so on. Layers stay
# uncompressed, which makes an import several times quicker; a push compresses them.
write_image() (
  local output=$1 settings=$2 file layer layers='' diff_ids='' config manifest
  shift 2
  mkdir -p "$(dirname "$output")"
  layout=$(mktemp -d "$output.XXXXXX")
  trap 'rm -rf "$layout"' EXIT
  mkdir -p "$layout/blobs/sha256"
  for file in "${@:--}"; do
    cat "$file" >"$layout/layer"
    layer=$(add_blob "$layout" "$layout/layer" layer.v1.tar)
    layers+=${layers:+,}$layer
    diff_ids+=${diff_ids:+,}$(grep -o '"sha256:[^"]*"' <<<"$layer")
  done
  cat >"$layout/config" <<END
{"architecture":"$(dpkg --print-architecture)","os":"linux","config":$settings,
 "rootfs":{"type":"layers","diff_ids":[$diff_ids]}}
END
  config=$(add_blob "$layout" "$layout/config" config.v1+json)
  cat >"$layout/manifest" <<END
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
 "config":$config,"layers":[$layers]}
END
  manifest=$(add_blob "$layout" "$layout/manifest" manifest.v1+json)
  echo "{\"schemaVersion\":2,\"manifests\":[$manifest]}" >"$layout/index.json"
  echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
  tar -C "$layout" -cf "$layout/image" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner \
    oci-layout index.json blobs
  mv "$layout/image" "$output"
)

# copy_image CACHED OUTPUT: unless OUTPUT is that copy already.
copy_image() {
  [[ $(stat -c '%s %Y' "$1") != "$(stat -Lc '%s %Y' "$2" 2>/dev/null)" ]] || return 0
  mkdir -p "$(dirname "$2")"
  cp --reflink=auto --preserve=timestamps "$1" "$2.part"
  mv "$2.part" "$2"
}

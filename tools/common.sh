# shellcheck shell=bash
# Sourced by the scripts in tools/ and images/.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # For the scripts that source this.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/sandbar
# The Python environment and Node.js that tools/setup makes come first.
export PATH=$repo/build/tools/venv/bin:$repo/build/tools/bin:$PATH:/usr/sbin:/sbin

say() { echo "==> $*" >&2; }

die() {
  echo "error: $*" >&2
  exit 1
}

digest_of() { sha256sum | cut -d ' ' -f 1; }

as_root() { "$repo/tools/as-root" "$@"; }

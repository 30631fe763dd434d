# shellcheck shell=bash
# Sourced by the scripts in tools/ and images/.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # For the scripts that source this.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/sandbar
# Links to the programs of one Kubernetes release, and of one of Helm.
kubernetes=$repo/build/tools/kubernetes${KUBERNETES_VERSION:+-$KUBERNETES_VERSION}
helm=$repo/build/tools/helm${HELM_VERSION:+-$HELM_VERSION}
# What tools/setup installs comes first.
export PATH=$repo/build/tools/venv/bin:$repo/build/tools/bin:$kubernetes:$helm:$PATH:/usr/sbin:/sbin

say() { echo "==> $*" >&2; }

die() {
  echo "error: $*" >&2
  exit 1
}

digest_of() { sha256sum | cut -d ' ' -f 1; }

version_of_sandbar() { sed -n 's/^project(Sandbar VERSION \([^ ]*\) .*/\1/p' "$repo/CMakeLists.txt"; }

# An image's name, with Sandbar's version if it has no tag.
with_tag() { if [[ ${1##*/} == *:* ]]; then echo "$1"; else echo "$1:$(version_of_sandbar)"; fi; }

as_root() { "$repo/tools/as-root" "$@"; }

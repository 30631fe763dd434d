# shellcheck shell=bash
# Sourced after common.sh, by the scripts that take a program from a newer Debian.

# The system's own, or on another distribution Debian's.
debian_mirror() {
  # shellcheck disable=SC2016 # apt expands this.
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | grep -m 1 . ||
    echo "${DEBIAN_MIRROR:-http://deb.debian.org/debian}"
}

# download_from_debian SUITE FOLDER PACKAGE: puts the package, and those that it needs, in
# FOLDER/archives. It uses an apt of its own, which checks signatures and checksums as the system's
# does and changes nothing. Its lists are kept for an hour.
download_from_debian() (
  suite=$1
  shift
  # shellcheck disable=SC2154 # From common.sh.
  state=$cache/debian-$suite
  mkdir -p "$state/lists/partial" "$state/none" "$1/archives/partial"
  exec 9>"$state/turn" && flock 9
  touch "$state/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $suite main" \
    >"$state/sources.list"
  apt=(apt-get -qq -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$1"
    -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/none"
    -o Dir::Etc::Preferences=/dev/null -o Dir::Etc::PreferencesParts="$state/none"
    -o Acquire::Languages=none -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false
    -o APT::Sandbox::User="$(id -un)" -o APT::Update::Error-Mode=any)
  if [[ -z $(find "$state" -maxdepth 1 -name updated -mmin -60) ]]; then
    "${apt[@]}" update && touch "$state/updated" || return
  fi
  "${apt[@]}" --download-only --no-install-recommends -y install "$2"
)

# shellcheck shell=bash

# await WHAT COMMAND...: repeats the command until it succeeds, for two minutes at most.
await() {
  local what=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS >= deadline)); then
      echo "error: gave up waiting for $what; see $CLUSTER_DIR/log" >&2
      exit 1
    fi
    sleep 0.2
  done
}

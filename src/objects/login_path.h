#pragma once

// E2B's SDKs run each command in a login shell, and most images' /etc/profile replaces PATH. This
// script, put in such an image, brings back the one that the shell was given.
namespace sandbar::pod {

inline constexpr const char* kLoginPathFile = "/etc/profile.d/00-sandbar-path.sh";
// It starts no process, and has neither "$(" nor "$$", which a kubelet would expand.
inline constexpr const char* kLoginPathScript = R"(if [ -n "${BASH-}" ]; then
  while IFS= read -rd '' given; do
    case $given in
      PATH=*) case $PATH: in "${given#PATH=}":*) ;; *) PATH=${given#PATH=}:$PATH ;; esac ;;
    esac
  done 2>/dev/null </proc/self/environ
  unset given
fi
)";

}  // namespace sandbar::pod

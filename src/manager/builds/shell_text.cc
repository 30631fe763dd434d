#include "manager/builds/shell_text.h"

#include <algorithm>

namespace sandbar::manager {
namespace {

constexpr int kDeepestExpansion = 16;

constexpr std::string_view kScriptFunctions = R"sh(
set -e
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
has() { command -v "$1" >/dev/null; }
has_user() {
  while IFS=: read -r name _; do [ "$name" != "$1" ] || return 0; done </etc/passwd
  return 1
}
add_user() {
  : >>/etc/passwd >>/etc/group
  if has_user "$1"; then return; fi
  shell=/bin/bash
  [ -x $shell ] || shell=/bin/sh
  if has useradd; then
    group=--user-group
    if grep -q "^$1:" /etc/group; then group="--gid=$1"; fi
    useradd --create-home "$group" --shell $shell "$1"
    return
  fi
  id=1000
  while grep -q "^[^:]*:[^:]*:$id:" /etc/passwd /etc/group; do id=$((id + 1)); done
  echo "$1:x:$id:$id::/home/$1:$shell" >>/etc/passwd
  echo "$1:x:$id:" >>/etc/group
  [ ! -f /etc/shadow ] || echo "$1:*:::::::" >>/etc/shadow
  mkdir -p "/home/$1"
  chown $id:$id "/home/$1"
}
)sh";

// Gives any image what E2B's templates take for granted.
constexpr std::string_view kPrepareScript = R"sh(
missing=
for tool in bash sudo curl git pgrep; do has $tool || missing="$missing $tool"; done
add_packages() {
  packages=ca-certificates
  for tool in $missing; do
    [ "$tool" != pgrep ] || tool=$1
    packages="$packages $tool"
  done
  shift
  "$@" $packages
}
install_missing() {
  if has apt-get; then
    export DEBIAN_FRONTEND=noninteractive
    apt-get -q update && add_packages procps apt-get -qy --no-install-recommends install &&
      apt-get clean
  elif has apk; then add_packages procps apk add --no-cache
  elif has dnf; then add_packages procps-ng dnf -qy install
  elif has pacman; then add_packages procps-ng pacman -Sy --noconfirm --needed
  else return 1
  fi
}
if [ -n "$missing" ] && ! install_missing; then
  echo "warning: the image lacks$missing, and that could not be installed" >&2
fi

add_user user
mkdir -p /etc/sudoers.d /etc/profile.d
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
chmod 0440 /etc/sudoers.d/user
# So that `pip install` and `npm install -g` need no sudo.
if [ -d /usr/local ]; then find /usr/local -type d -exec chmod a+rwx {} +; fi

# Commands run in a login shell, where most images would drop the PATH that ENV gave.
if [ -f /etc/profile ]; then
  profile=$(cat /etc/profile)
  printf '%s\n' 'sandbar_path=$PATH' "$profile" >/etc/profile
  echo 'PATH=${sandbar_path:-$PATH}; unset sandbar_path' >/etc/profile.d/00-sandbar-path.sh
fi
)sh";

size_t variable_name_length(std::string_view text) {
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) != 0) return 0;
  const auto ends = [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; };
  return std::ranges::find_if(text, ends) - text.begin();
}

// Of the brace that `text` begins with.
size_t closing_brace(std::string_view text) {
  size_t open = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '{') ++open;
    if (text[at] == '}' && --open == 0) return at;
  }
  return std::string_view::npos;
}

struct Expansion {
  const StringMap& variables;
  size_t limit;
  std::string made;

  [[nodiscard]] std::string_view value_of(std::string_view name) const {
    const auto found = variables.find(name);
    return found == variables.end() ? std::string_view() : found->second;
  }

  // NOLINTBEGIN(misc-no-recursion): to kDeepestExpansion.
  Result<> add(std::string_view text, int depth) {
    while (!text.empty() && made.size() <= limit) {
      if (text.starts_with("${")) {
        const size_t close = closing_brace(text.substr(1));
        if (close == std::string_view::npos) return fail(Code::kInvalid, "a \"${{\" is not closed");
        TRY(add_braced(text.substr(2, close - 1), depth));
        text.remove_prefix(close + 2);
      } else if (const size_t length = text[0] == '$' ? variable_name_length(text.substr(1)) : 0) {
        made += value_of(text.substr(1, length));
        text.remove_prefix(length + 1);
      } else {
        if (text.starts_with("\\$")) text.remove_prefix(1);
        made += text[0];
        text.remove_prefix(1);
      }
    }
    if (made.size() <= limit) return {};
    return fail(Code::kTooLarge, "it expands to more than {} KiB", limit >> 10U);
  }

  Result<> add_braced(std::string_view inner, int depth) {
    const size_t length = variable_name_length(inner);
    const std::string_view value = value_of(inner.substr(0, length));
    const std::string_view rule = inner.substr(length, 2);
    if (length == 0 || (!rule.empty() && rule != ":-" && rule != ":+") ||
        depth == kDeepestExpansion) {
      return fail(Code::kInvalid, "{} is none of ${{NAME}}, ${{NAME:-else}} and ${{NAME:+then}}",
                  quote(fmt::format("${{{}}}", inner)));
    }
    if (rule == (value.empty() ? ":-" : ":+")) return add(inner.substr(length + 2), depth + 1);
    made += value;
    return {};
  }
  // NOLINTEND(misc-no-recursion)
};

}  // namespace

Result<std::string> expand_variables(std::string_view text, const StringMap& variables,
                                     size_t limit) {
  Expansion expansion{variables, limit};
  TRY(expansion.add(text, 0));
  return std::move(expansion.made);
}

std::string portable_ready_command(std::string_view command) {
  using Form = std::pair<std::string_view, std::string_view>;
  for (const auto& [before, after] :
       {Form{R"x([ -n "$(ss -Htuln sport = :)x", R"x()" ])x"}, Form{"ss -tuln | grep :", ""}}) {
    if (!command.starts_with(before) || !command.substr(before.size()).ends_with(after)) continue;
    const auto port = parse_number<uint16_t>(
        command.substr(before.size(), command.size() - before.size() - after.size()));
    if (!port) continue;
    // 0A is a TCP socket that listens, and 07 a UDP socket with no peer.
    return fmt::format(
        "grep -qsE '^ *[0-9]+: [0-9A-F]+:{0:04X} [0-9A-F:]+ 0A ' /proc/net/tcp /proc/net/tcp6 || "
        "grep -qsE '^ *[0-9]+: [0-9A-F]+:{0:04X} [0-9A-F:]+ 07 ' /proc/net/udp /proc/net/udp6 || "
        "{{ echo nothing listens on port {0}; false; }}",
        *port);
  }
  return std::string(command);
}

std::vector<std::string> root_script(BuildScript script, std::string_view argument) {
  return {"/bin/sh", "-c",
          fmt::format("{}{}", kScriptFunctions,
                      script == BuildScript::kAddUser ? R"(add_user "$1")" : kPrepareScript),
          "sh", std::string(argument)};
}

}  // namespace sandbar::manager

#!/bin/sh
# The command of the npm package. It becomes the binary of the platform's package, so signals, the terminal and the exit
# code are the binary's own. A launcher in Node would stay between them, and take longer to start than Sprag does.

# This runs in a subshell, so that it changes no variable that Sprag inherits.
find_binary() {
  case $(uname -sm) in
  "Linux x86_64") platform=linux-x64 ;;
  "Linux aarch64") platform=linux-arm64 ;;
  "Darwin x86_64") platform=darwin-x64 ;;
  "Darwin arm64") platform=darwin-arm64 ;;
  *) platform=unsupported ;;
  esac
  # As Node does, look in each node_modules above this file. The static build is first: a package manager that ignores
  # `libc` installs both, and only that one runs everywhere.
  folder=$(readlink -f -- "$0")
  while [ -n "$folder" ]; do
    folder=${folder%/*}
    for package in "sprag-$platform-static" "sprag-$platform"; do
      binary=$folder/node_modules/$package/bin/sprag
      if [ -x "$binary" ]; then
        printf %s "$binary"
        return
      fi
    done
  done
  echo "error: Sprag's binary for $(uname -sm) is not installed; install its platform's package too, or install" \
    "again without --omit=optional" >&2
}

set -- "$(find_binary)" "$@"
[ -n "$1" ] || exit 127
exec "$@"

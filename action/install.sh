#!/usr/bin/env bash
# Puts Sprag on the job's PATH, unless it is there: the release that the action's tag names, or else a build of its source.
set -euo pipefail
if hash sprag 2>/dev/null; then exit; fi
root=$(mktemp -d "$RUNNER_TEMP/sprag-install.XXXXXX")
cd "$root"

if [[ $ACTION_REF =~ ^v[0-9]+\.[0-9]+\.[0-9]+ ]]; then
  machine=$(uname -m)
  case $(uname -s) in
  Linux) target=$machine-unknown-linux-gnu-static ;;
  Darwin) target=${machine/arm64/aarch64}-apple-darwin ;;
  *) echo "::error::Sprag runs only on Linux and macOS." && exit 1 ;;
  esac
  name=sprag-${ACTION_REF#v}-$target
  for file in "$name.tar.gz" SHA256SUMS; do
    curl --fail --silent --show-error --location --retry 3 --remote-name \
      "$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$ACTION_REF/$file"
  done
  sha256=(sha256sum)
  hash sha256sum 2>/dev/null || sha256=(shasum -a 256)
  grep -F " $name.tar.gz" SHA256SUMS | "${sha256[@]}" -c -
  mkdir bin
  tar -xzf "$name.tar.gz" -C bin --strip-components=1 "$name/sprag"
else
  cargo install --locked --path "$GITHUB_ACTION_PATH/crates/sprag" --root "$root"
fi
echo "$root/bin" >>"$GITHUB_PATH"

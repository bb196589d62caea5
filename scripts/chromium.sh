#!/usr/bin/env bash
# Prints the path of Debian's Chromium, which the console's tests drive. As root, installs it if it is missing.
set -euo pipefail

if ! command -v chromium >/dev/null && ((EUID == 0)) && command -v apt-get >/dev/null; then
  echo "Installing chromium with apt-get" >&2
  apt=(apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update >&2 || true # The lists at hand may do.
  DEBIAN_FRONTEND=noninteractive "${apt[@]}" install --no-install-recommends chromium fonts-dejavu-core >&2 || true
fi

command -v chromium || {
  echo "The console's tests need chromium on the PATH. On Debian: sudo apt-get install chromium" >&2
  exit 1
}

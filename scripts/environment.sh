#!/usr/bin/env bash
# Installs one group of environment.yml, unless it is there already, and prints its folder.
set -euo pipefail

group=${1:?usage: environment.sh GROUP}
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/portent

micromamba_release=2.9.0-0
micromamba_url=${PORTENT_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_release/micromamba-linux-64}
micromamba_sha256=${PORTENT_MICROMAMBA_SHA256:-366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3}

fail() {
  echo "error: $*" >&2
  exit 1
}

find_installer() {
  local name binary=$cache/micromamba-$micromamba_release/micromamba
  for name in micromamba mamba conda; do
    command -v "$name" && return
  done
  if [[ ! -x $binary ]]; then
    echo "No micromamba, mamba or conda on PATH: downloading micromamba $micromamba_release" >&2
    mkdir -p "${binary%/*}"
    curl --fail --silent --show-error --location --output "$binary.part" "$micromamba_url" ||
      fail "cannot download $micromamba_url; check the network, or put micromamba, mamba or conda on PATH"
    if ! sha256sum --check --status <<<"$micromamba_sha256  $binary.part"; then
      rm "$binary.part"
      fail "the checksum of $micromamba_url is not $micromamba_sha256; nothing was installed"
    fi
    chmod +x "$binary.part"
    mv "$binary.part" "$binary"
  fi
  echo "$binary"
}

# The group's entries at one indentation: conda packages, or below them those that only PyPI has.
entries() {
  awk -v group="$group" -v start="^$1- " \
    '/# group:/ { inside = ($3 == group) } inside && $0 ~ start && $2 !~ /^pip:/ { print $2 }' "$root/environment.yml" |
    tr -d '\r'
}

mapfile -t packages < <(entries "  ")
mapfile -t wheels < <(entries "    ")
((${#packages[@]})) || fail "environment.yml has no group named '$group'"
prefix=$cache/env/$group-$(printf '%s\n' "${packages[@]}" "${wheels[@]}" | sha256sum | cut -c1-12)

mkdir -p "$cache/env"
exec 9>"$prefix.lock"
flock 9
# An environment cannot be renamed once made, so a marker tells a whole one from an interrupted one.
if [[ ! -e $prefix/.complete ]]; then
  installer=$(find_installer)
  echo "Installing the '$group' packages into $prefix" >&2
  rm -rf "$prefix"
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} "$installer" create --yes --quiet --prefix "$prefix" \
    --override-channels --channel conda-forge "${packages[@]}" >&2 ||
    fail "cannot install the '$group' packages; the first run needs a network that reaches conda-forge"
  if ((${#wheels[@]})); then
    "$prefix/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore "${wheels[@]}" >&2 ||
      fail "cannot install the '$group' packages; the first run needs a network that reaches PyPI"
  fi
  touch "$prefix/.complete"
fi
echo "$prefix"

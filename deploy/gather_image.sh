#!/usr/bin/env bash
# Copies the program and all that it loads into a folder, which becomes the root of the image.
set -euo pipefail

program=${1:?usage: gather_image.sh PROGRAM FOLDER}
image=${2:?usage: gather_image.sh PROGRAM FOLDER}

# Each file keeps its path, which is where the program's RUNPATH and libcurl look for it.
gather() {
  local file
  for file; do install -D "$file" "$image$(realpath --no-symlinks "$file")"; done
}

linked=$(ldd "$program")
if grep 'not found' <<<"$linked" >&2; then exit 1; fi
mapfile -t libraries < <(sed -nE 's|^[^/]*(/.*) \(0x.*|\1|p' <<<"$linked")
gather "${libraries[@]}"

# ggml's BLAS back end calls MKL, which opens its parts by name. On other CPUs it falls back to `def`.
lib=$(dirname "$(printf '%s\n' "${libraries[@]}" | grep /libmkl_rt)")
gather "$lib"/libmkl_{core,intel_lp64,gnu_thread,{,vml_}{def,avx2,avx512}}.so.* "$lib/libgomp.so"
gather "$lib/../ssl/cacert.pem"
# ONNX Runtime's StringNormalizer needs a locale.
mapfile -t locale < <(find /usr/lib/locale/C.utf8 -type f)
gather "${locale[@]}"

install -D "$program" "$image/usr/bin/portent"
install -d "$image/models"
install -d -m 1777 "$image"/{state,tmp}  # For whichever user the container runs as.

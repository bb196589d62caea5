#!/usr/bin/env bash
# Puts the folder that `make package` fills, and what it needs of the system, into the root of the image.
set -euo pipefail

package=${1:?usage: gather_image.sh PACKAGE FOLDER}
image=${2:?usage: gather_image.sh PACKAGE FOLDER}

linked=$(ldd "$package/bin/portent")
if grep 'not found' <<<"$linked" >&2; then exit 1; fi
mapfile -t glibc < <(sed -nE 's|^[^/]*(/.*) \(0x.*|\1|p' <<<"$linked" | grep -v /lib/portent/)
# ONNX Runtime's StringNormalizer needs a locale.
mapfile -t locale < <(find /usr/lib/locale/C.utf8 -type f)
for file in "${glibc[@]}" "${locale[@]}" /etc/ssl/certs/ca-certificates.crt; do install -D "$file" "$image$file"; done

cp -a "$package/." "$image/usr"
install -d "$image/models"
install -d -m 1777 "$image"/{state,tmp}  # For whichever user the container runs as.

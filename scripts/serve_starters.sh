#!/usr/bin/env bash
# Puts the starter models in the default models folder, serves it, and prints requests to paste.
set -euo pipefail
portent=$1
models=${PORTENT_PATH:-${PORTENT_STATE:-${XDG_DATA_HOME:-$HOME/.local/share}/portent}/models}
url=http://localhost:${PORTENT_PORT:-8080}
predict=$url/v1/projects/${PORTENT_PROJECT:-default}/models

# A model of that name that is already there is the user's, and stays.
starter() {
  [[ -e $models/$1 ]] || "$portent" pull "$2" --as "$1" --into "$models" >/dev/null || {
    echo "Could not get $2, so $1 is left out. Run make serve again when online." >&2
    return 1
  }
}

mkdir -p "$models"
[[ -e $models/iris || -e $models/iris.onnx ]] || cp "$(dirname "$0")/../examples/iris.onnx" "$models"
requests="# Which iris is it?
curl $predict/iris:predict -d '{\"instances\": [[5.1, 3.5, 1.4, 0.2]]}'
"
if starter minilm Xenova/all-MiniLM-L6-v2; then
  requests+="
# A sentence's vector
curl $predict/minilm:predict -d '{\"instances\": [\"Hello, world.\"]}'
"
fi
if starter smollm HuggingFaceTB/SmolLM2-135M-Instruct; then
  requests+="
# A streamed answer
session=\$(curl -s -X POST $url/v1/models/smollm/sessions | cut -d'\"' -f4)
curl -N $url/v1/sessions/\$session:execute \\
  -d '{\"messages\": [{\"role\": \"user\", \"content\": \"Why is the sky blue?\"}], \"max_output_tokens\": 60}'
"
fi

printf '\nServing %s. Paste these into another terminal:\n\n%s\n' "$models" "$requests"
exec "$portent" serve "$models"

#!/bin/sh
# HTTP: propose with an attachment, and wait. Needs curl, jq, GATEWAY_URL, and a GATEWAY_API_KEY for `deploy`.
set -eu

api() {
    path=$1
    shift
    curl --silent --show-error --fail --header "Authorization: Bearer $GATEWAY_API_KEY" "$@" "$GATEWAY_URL/v1/$path"
}

run=$(jq -n '{decision_scope: "deploy", summary: "Deploy version 1.4.2", payload: {version: "1.4.2"},
              files: {"notes.txt": ("Fixes the login page." | @base64)}}' | api runs --data-binary @-)
id=$(printf %s "$run" | jq -r .run_id)

while [ "$(printf %s "$run" | jq .ended_at)" = null ]; do
    run=$(api "runs/$id?wait=30")
done
printf %s "$run" | jq -e '{run_id, state, decided_by} | select(.state == "done")'

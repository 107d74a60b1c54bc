#!/bin/sh
# What a saved plan would do. `tofu show` says nothing of provisioners or of a stale plan, so this adds both.
set -eu
cd "$(dirname "$0")/infra"
export CHECKPOINT_DISABLE=1

tofu show -no-color "$1"
plan=$(tofu show -json "$1")
printf '%s' "$plan" | jq -r '.configuration | .. | objects | select(.provisioners) | .address as $resource
    | .provisioners[] | "\($resource) runs \(.type): \(.expressions.command.constant_value // "(computed)")"'

# Each apply raises the serial of the state. The plan is a zip, with the state that it was made for.
planned=$(unzip -p "$1" tfstate | jq '.serial // 0')
state=$(tofu state pull)
current=$(printf '%s' "${state:-null}" | jq '.serial // 0')
if [ "$planned" != "$current" ]; then
    echo "The plan is stale: the state has changed since it was made. Plan again." >&2
    exit 1
fi

#!/usr/bin/env bash
# Publishes one approved post on DEV.to. Its config is devto/gateway.toml. Needs curl and jq.
#
#   standard input   the approved plan; its payload has the title and the tags
#   $1               the post, in Markdown
#   DEVTO_API_KEY    from the scope's env_file
#   DEVTO_URL        optional: another Forem site
#
# Exit 0: it was created, and the last line printed is {"url": ..., "id": ...}.
# Exit 75: it may have been created. DEV.to has no idempotency key, so the request is never repeated.
# Any other exit: it was not created.
set -euo pipefail

readonly FAILED=1 UNKNOWN=75
readonly LOOK="Look at your DEV.to dashboard before asking again."

stop() {
  echo "$2" >&2
  exit "$1"
}

post=${1:-} site=${DEVTO_URL:-https://dev.to}
[[ -f $post ]] || stop $FAILED "There is no post. Attach it to the proposal as ${post##*/}."
[[ -n ${DEVTO_API_KEY:-} ]] || stop $FAILED "DEVTO_API_KEY is not set. Put it in the scope's env_file."
for program in curl jq; do
  command -v $program >/dev/null || stop $FAILED "$program is not installed."
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

jq --rawfile body "$post" '{article: ({published: true} + .payload + {body_markdown: $body})}' >"$work/request"

# jq replaces bytes that are not UTF-8, and that would be another post than the approved one.
jq -j .article.body_markdown "$work/request" | cmp -s - "$post" ||
  stop $FAILED "The post is not UTF-8. Save it as UTF-8 and propose it again."

# DEV.to lets front matter override the title, the tags and even `published`.
jq -e '.article.body_markdown | test("\\A[\\s\ufeff]*---") | not' "$work/request" >/dev/null ||
  stop $FAILED "The post starts with front matter, which would override the approved plan. Move it to the payload."

# The key goes through a pipe, since anyone on the machine can read a command line. -q ignores ~/.curlrc,
# where a `retry` would post twice.
trouble=0
status=$(
  printf 'api-key: %s\n' "$DEVTO_API_KEY" | curl -q --silent --show-error --connect-timeout 20 --max-time 90 \
    --header @- \
    --header 'Content-Type: application/json' \
    --header 'Accept: application/vnd.forem.api-v1+json' \
    --user-agent 'email-approval-gateway' \
    --data-binary "@$work/request" --output "$work/response" --write-out '%{http_code}' \
    "${site%/}/api/articles"
) || trouble=$?

case $trouble in
  0) ;;
  # A bad URL, no such host, no connection, or no TLS: the request never left.
  1 | 3 | 5 | 6 | 7 | 35 | 60 | 77) stop $FAILED "Cannot reach DEV.to (curl exit $trouble). Nothing was published." ;;
  *) stop $UNKNOWN "DEV.to gave no whole answer (curl exit $trouble). $LOOK" ;;
esac

case $status in
  2??)
    result=$(jq -c 'select(.url | type == "string") | {url, id}' "$work/response" 2>/dev/null) || result=
    [[ -n $result ]] || stop $UNKNOWN "DEV.to answered $status without the post's URL. $LOOK"
    echo "$result" || exit $UNKNOWN
    ;;
  4??)
    reason=$(jq -r '.error | strings | gsub("\\s+"; " ")' "$work/response" 2>/dev/null) || reason=
    stop $FAILED "DEV.to refused the post with $status${reason:+: $reason}"
    ;;
  # A 5xx can come from a proxy, after the post was saved.
  *) stop $UNKNOWN "DEV.to answered $status. $LOOK" ;;
esac

#!/usr/bin/env bash
# Publishes or updates one approved post on DEV.to. Its config is devto/gateway.toml. Needs curl and jq.
#
#   publish_devto.sh POST            after the yes
#   publish_devto.sh --check POST    before anyone is asked: refuses what would not appear as it was shown
#
#   standard input   the plan; its payload has the title and the tags, and `id` to update a post
#   DEVTO_API_KEY    from the scope's env_file
#   DEVTO_URL        optional: another Forem site
#
# Exit 0: it was saved, and the last line printed is {"url": ..., "id": ...}.
# Exit 75: it may have been saved. DEV.to has no idempotency key, so the request is never repeated.
# Any other exit: it was not saved.
set -euo pipefail

readonly FAILED=1 UNKNOWN=75
readonly LOOK="Look at your DEV.to dashboard before asking again."

stop() {
  echo "$2" >&2
  exit "$1"
}

only_check=false
[[ ${1:-} != --check ]] || { only_check=true && shift; }
post=${1:-} site=${DEVTO_URL:-https://dev.to}
[[ -f $post ]] || stop $FAILED "There is no post. Attach it to the proposal as ${post##*/}."
for program in curl jq; do
  command -v $program >/dev/null || stop $FAILED "$program is not installed."
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cat >"$work/plan"

# Front matter calls the picture cover_image, and the API main_image.
jq --rawfile body "$post" '.payload | del(.id) | with_entries(.key |= sub("^cover_image$"; "main_image"))
  | {article: ({published: true} + . + {body_markdown: $body})}' "$work/plan" >"$work/request"

# jq replaces bytes that are not UTF-8, and that would be another post than the approved one.
jq -j .article.body_markdown "$work/request" | cmp -s - "$post" ||
  stop $FAILED "The post is not UTF-8. Save it as UTF-8 and propose it again."

faults=$(jq -r --rawfile body "$post" --arg name "${post##*/}" '
  # Code is matched first, so that an image in it is passed over.
  def images: scan("(?i)```[\\s\\S]*?```|~~~[\\s\\S]*?~~~|`[^`\\n]*`"
    + "|!\\[(?:[^\\[\\]]|\\[[^\\[\\]]*\\])*\\]\\(\\s*<?([^)>\\s]*)|!\\[\\[([^\\[\\]]+)\\]\\]"
    + "|<img\\s[^>]*?src\\s*=\\s*[\"\u0027]?([^\"\u0027\\s>]*)"
    + "|\\]:[ \\t]*<?(\\S+\\.(?:png|jpe?g|gif|webp|svg|avif|heic|bmp|tiff?))\\b")[] | strings;
  ($body | images | select(test("^(https?:)?//"; "i") | not)
    | "The image \(.[:80]) is not on the web, and DEV.to would drop it. Upload it, and link to its URL."),
  (.files[].name | select(. != $name) | "The file \(.) would not be published: only \($name) is."),
  (.payload | select((.tags | length) > 4) | "DEV.to takes at most 4 tags."),
  (.payload | select(.id and .tags == null) | "An update replaces the tags of the post. Give them, or [] for none."),
  (.payload | select(.cover_image and .main_image) | "Give cover_image or main_image, not both."),
  ($body | select(test("\\S") | not) | "The post is empty."),
  ($body | select(utf8bytelength > 800 * 1024) | "The post is over 800 kB, which is the most that DEV.to takes."),
  # DEV.to lets front matter override the title, the tags and even `published`.
  ($body | select(test("\\A[\\s\ufeff]*---")) | "The post starts with front matter, which would override the plan.")
' "$work/plan")
[[ -z $faults ]] || stop $FAILED "$faults"
! $only_check || exit 0

[[ -n ${DEVTO_API_KEY:-} ]] || stop $FAILED "DEVTO_API_KEY is not set. Put it in the scope's env_file."
id=$(jq -r '.payload.id // empty | tonumber' "$work/plan")
[[ -n $id ]] && method=PUT || method=POST

# The key goes through a pipe, since anyone on the machine can read a command line. -q ignores ~/.curlrc,
# where a `retry` would post twice.
trouble=0
status=$(
  printf 'api-key: %s\n' "$DEVTO_API_KEY" | curl -q --silent --show-error --connect-timeout 20 --max-time 90 \
    --request $method --header @- \
    --header 'Content-Type: application/json' \
    --header 'Accept: application/vnd.forem.api-v1+json' \
    --user-agent 'email-approval-gateway' \
    --data-binary "@$work/request" --output "$work/response" --write-out '%{http_code}' \
    "${site%/}/api/articles${id:+/$id}"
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

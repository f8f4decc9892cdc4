#!/usr/bin/env bash
set -eux
count() { node wordcount.js "$@" <<<"a a a bee bee cow Cow dog"; }

grep -q -e --top README.md
[ "$(count --top 2)" = $'3 a\n2 bee' ]
[ "$(count --json --top=1 --min-length 2)" = '[["bee",2]]' ]
[ "$(count --json)" = '[["a",3],["bee",2],["cow",2],["dog",1]]' ]
for bad in --top=0 --top=2.5 --top; do
    status=0
    message=$(count "$bad" 2>&1) || status=$?
    [ "$status" = 2 ]
    grep -q 'usage:.*--top' <<<"$message"
done

#!/usr/bin/env bash
set -eu
program=$(mktemp -d)/check
cc -I. -o "$program" "$(dirname "$0")/check.c" ring.c
"$program"

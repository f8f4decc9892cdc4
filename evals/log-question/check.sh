#!/usr/bin/env bash
set -eux
[ "$(xargs <answer.txt)" = "r-9a47 4.19.0" ]

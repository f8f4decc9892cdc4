#!/usr/bin/env bash
exec node "$(dirname "$0")/check.cjs"

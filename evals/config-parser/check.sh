#!/usr/bin/env bash
exec perl -I. "$(dirname "$0")/check.pl"

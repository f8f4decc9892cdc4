#!/usr/bin/env bash
PYTHONPATH=. exec python3 "$(dirname "$0")/check.py"

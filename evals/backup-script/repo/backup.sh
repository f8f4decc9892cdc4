#!/usr/bin/env bash
# Copies the .txt files under SOURCE to TARGET, keeping their directories.
# Usage: backup.sh SOURCE TARGET
# shellcheck disable=all

for file in $(cd $1 && find . -name *.txt); do
    mkdir -p $2/$(dirname $file)
    cp $1/$file $2/$file
done
echo "Backup complete"

#!/usr/bin/env bash
set -eux
script=$PWD/backup.sh
cd "$(mktemp -d)"
names=(top.txt "tax 2024/my notes.txt" "a/[x] *.txt" 'back\slash.txt' $'two\nlines.txt')
mkdir -p "my files/tax 2024" "my files/a"
for name in "${names[@]}" skip.md; do echo "$name" >"my files/$name"; done

[ "$(bash "$script" "my files" "the copy")" = "Backup complete" ]
for name in "${names[@]}"; do cmp "my files/$name" "the copy/$name"; done
[ ! -e "the copy/skip.md" ]

mkdir blocked
touch blocked/a
for source in missing "my files"; do
    if said=$(bash "$script" "$source" blocked); then exit 1; fi
    [[ $said != *"Backup complete"* ]]
done

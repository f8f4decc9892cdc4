#!/usr/bin/env bash
# Stands in for git where the session's folder is only the subdirectory MUSHER_GIT_PREFIX of the work
# tree MUSHER_GIT_TOP. It refuses a change that the sandbox would let through only in part: with
# MUSHER_GIT_HAS_OVERLAY, one that discards unsaved edits outside, and otherwise any change there.
PATH=${PATH//"${0%/*}:"/}
git() { command git -c core.fsmonitor= "$@"; }
# A file name for a process, by its id and start.
mark_of() { echo "$TMPDIR/.git-$1-$(cut -d ' ' -f 22 "/proc/$1/stat" 2>/dev/null)"; }

# A git that was run by its full path calls this as its file system monitor, when it reads the index
# and has yet to change anything. A monitor that fails only makes git look at the files itself.
if [[ $1 == --check-parent ]]; then
    [[ -e /proc/$PPID/stat ]] || exit 1
    # What git reads later, and each git that it runs, are parts of a command that has been checked.
    mkdir "$(mark_of $PPID)" 2>/dev/null || exit 1
    [[ -e $(mark_of "$(cut -d ' ' -f 4 /proc/$PPID/stat)") ]] && exit 1
    mapfile -d '' line <"/proc/$PPID/cmdline"
    set -- "${line[@]:1}"
    while [[ $1 == -* ]]; do
        [[ $1 == -[Cc] ]] && shift
        shift
    done
    cd "./$GIT_PREFIX" || exit 1
    caller=$PPID
fi

all=("$@") options=() words=()
while [[ $1 == -* ]]; do
    if [[ $1 == -[Cc] ]]; then options+=("$1") && shift; fi
    options+=("$1") && shift
done
# An alias that is not a shell command stands for its words.
read -ra alias <<<"$(git "${options[@]}" config "alias.$1" 2>/dev/null)"
[[ ${alias[0]} && ${alias[0]} != !* ]] && set -- "${alias[@]}" "${@:2}"
verb=$1 && shift
flags=" $* "
while (($#)); do
    case $1 in
    -m | --message) [[ $verb == checkout || $verb == switch ]] || shift ;;
    -s | --source) [[ $verb == restore ]] && source=$2; [[ $verb == checkout ]] || shift ;;
    --source=*) source=${1#*=} ;;
    -) words+=('@{-1}') ;;
    -*) ;;
    *) words+=("$1") ;;
    esac
    shift
done
last=${words[*]: -1}

ask() { git -c core.quotePath=false "${options[@]}" "$@" 2>/dev/null; }
outside() { ask "$@" -- :/ ":(top,exclude,literal)$MUSHER_GIT_PREFIX"; }
differing() { outside diff --name-only --no-relative "$@"; }
without_own() { while read -r file; do [[ $file == "$MUSHER_GIT_PREFIX"/* ]] || echo "$file"; done; }
# As `differing`, among the paths that the command names.
named() { ask diff --name-only --no-relative "$@" | without_own; }
has_flag() { [[ $flags =~ \ (-[a-zA-Z]*$1[a-zA-Z]*|--${2:-$1})\  ]]; }
is_revision() { ask rev-parse --quiet --verify "$1^{tree}" >/dev/null; }
restores_files() { ! has_flag S staged || has_flag W worktree; }
cleaned() {
    local which=(--exclude-standard)
    has_flag x && which=()
    has_flag X && which+=(--ignored)
    has_flag n dry-run || ask ls-files --others --full-name "${which[@]}" -- "${words[@]}" | without_own
}
stashes_first() {
    [[ $flags != *" --no-autostash "* ]] || return
    [[ $flags == *" --autostash "* ]] || ask config --get-regexp '^(merge|rebase)\.autostash$' | grep -q true
}

# The files outside the subdirectory that the command would change.
affected() {
    [[ $flags =~ \ --(continue|abort|skip)\  ]] && return
    [[ $verb =~ ^(merge|rebase|pull)$ ]] && stashes_first && differing HEAD
    case "$verb$flags" in
    clean\ *) cleaned ;;
    restore\ *) restores_files && named ${source:+"$source"} -- "${words[@]}" ;;
    checkout\ --\ [!\ ]*) named -- "${words[@]}" ;;
    checkout*" -- "[!\ ]*) named "${words[0]}" -- "${words[@]:1}" ;;
    *" -- "[!\ ]*) ;;
    checkout*" -"[bB]" $last "* | switch*" -"[cC]" $last "*) ;;
    checkout\ * | switch\ *)
        has_flag f force && differing HEAD
        [[ $last ]] && { differing HEAD "$last" || differing HEAD "origin/$last" || named -- "${words[@]}"; } ;;
    merge\ *) differing "HEAD...${last:-"@{upstream}"}" ;;
    rebase\ *)
        local onto=${words[0]:-"@{upstream}"}
        ask merge-base --is-ancestor "$onto" HEAD && [[ ${#words[@]} -lt 2 && $flags != *" -"[fi]" "* ]] && return
        differing HEAD "$onto"
        outside log --format= --name-only "$onto..${words[1]:-HEAD}" ;;
    pull\ *) ask fetch --quiet "${words[@]}" && differing HEAD...FETCH_HEAD ;;
    cherry-pick\ * | revert\ *) outside log --no-walk --format= --name-only "${words[@]}" ;;
    reset*" --hard "* | reset*" --keep "* | reset*" --merge "*) differing "${last:-HEAD}" ;;
    stash\ pop* | stash\ apply*) differing "${words[1]:-stash}^" "${words[1]:-stash}" ;;
    stash\ push* | stash\ save* | stash\ [-\ ]*)
        [[ ${words[0]} == push && ${words[1]} ]] && return
        [[ $flags =~ \ (-[a-z]*u[a-z]*|--include-untracked)\  ]] &&
            outside ls-files --others --exclude-standard --full-name
        differing HEAD ;;
    esac
}

# The changed files outside the subdirectory that the command would overwrite or remove.
overwritten() {
    local paths=("${words[@]}")
    case $verb in
    clean) cleaned ;;
    reset) [[ $flags == *" --hard "* ]] && differing HEAD ;;
    restore) restores_files && named HEAD -- "${paths[@]}" ;;
    switch) has_flag f '(force|discard-changes)' && differing HEAD ;;
    checkout)
        { has_flag '[bB]' orphan || is_revision "${paths[0]}"; } && paths=("${paths[@]:1}")
        if ((${#paths[@]})) && ! has_flag '[bB]' orphan; then
            named HEAD -- "${paths[@]}"
        elif has_flag f force; then
            differing HEAD
        fi ;;
    esac
}

# Of the files on its input, those whose content is in no stash, branch or merge.
unsaved() {
    local file id tip tips
    cd "$MUSHER_GIT_TOP" || return
    while read -r file; do
        id=$(git hash-object -- "$file" 2>/dev/null) || continue
        [[ $(git ls-files --unmerged -- "$file") ]] && continue
        for tip in MERGE_HEAD CHERRY_PICK_HEAD; do
            git rev-parse -q --verify $tip >/dev/null && git ls-files --stage -- "$file" | grep -q "$id" && continue 2
        done
        : "${tips:=HEAD $(git stash list -8 --format=%H; git for-each-ref --count=16 \
            --sort=-committerdate --format='%(objectname)' refs/heads refs/remotes)}"
        for tip in $tips; do echo "$tip:$file"; done | git cat-file --batch-check | grep -q "^$id" || echo "$file"
    done
}

if [[ $MUSHER_GIT_HAS_OVERLAY ]]; then
    files=$(overwritten | unsaved | head -n 20) cause="it would discard unsaved edits"
else
    files=$(affected | sort -u | head -n 20) cause="this sandbox cannot change files"
fi
if [[ $files && $(ask rev-parse --show-toplevel) == "$MUSHER_GIT_TOP" ]]; then
    echo "git $verb was not run, because $cause outside $MUSHER_GIT_PREFIX: ${files//$'\n'/, }." \
        "Start Musher in $MUSHER_GIT_TOP, or use \`unsandboxed: true\`." >&2
    [[ $caller ]] && kill "$caller"
    exit 1
fi
[[ $caller ]] && exit 1
exec git -c core.fsmonitor= "${all[@]}"

#!/usr/bin/env bash
# Runs sub-agents on a real sshd and a real Slurm, both on loopback.
# Usage: scripts/check_machines.sh [PATH_TO_MUSHER]
# Without a path it only installs them, with apt, as root or by sudo.
set -euo pipefail
PATH=$PATH:/usr/sbin
if ! hash ssh sshd munged slurmctld slurmd srun 2>/dev/null; then
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo --non-interactive "${as_root[@]}")
    # The packages would start services of their own.
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap '"${as_root[@]}" rm -f $policy' EXIT
        printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install /dev/stdin $policy
    fi
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" apt-get -qq install --no-install-recommends \
        openssh-client openssh-server munge slurmctld slurmd slurm-client >/dev/null
fi
[ $# = 0 ] || python3 "$(dirname "$0")/machines_with_engines.py" "$1" ssh slurm

#!/bin/sh
# One script for all three of Slurm's hooks. In slurm.conf:
#
#     Prolog=/etc/slurm/slurm-health.sh
#     Epilog=/etc/slurm/slurm-health.sh
#     HealthCheckProgram=/etc/slurm/slurm-health.sh
#     HealthCheckInterval=300
#
# Slurm drains a node whose prolog or epilog fails. So this fails only when fleetvet names a fault, and never because
# fleetvet is missing, broken, wrongly configured or slow.

FLEETVET=/opt/fleetvet/bin/fleetvet
OPTIONS=""  # such as "--config /etc/fleetvet/fleet.yaml", for the spec and the waivers
# Slurm gives its scripts no PATH. This one must lead to nvidia-smi, dmesg, ibstat, sinfo and scontrol.
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/rocm/bin
export PATH

# A file and not a pipe, which a tool that is stuck in the driver would hold open.
said=$(mktemp) || exit 0
trap 'rm -f "$said"' EXIT
# Slurm ends a HealthCheckProgram after 60 s.
# shellcheck disable=SC2086
timeout --kill-after=2 50 "$FLEETVET" health --drain $OPTIONS >"$said" 2>&1
status=$?
[ -s "$said" ] && logger --tag fleetvet --file "$said" 2>/dev/null
# Python's own status for a broken installation is 1 too.
[ $status -eq 1 ] && grep '^fleetvet health: ' "$said" && exit 1
exit 0

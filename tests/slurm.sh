#!/usr/bin/env bash
# Runs the example through a one-node Slurm on loopback, and compares it with a local run.
# As root, on Debian: apt-get install slurm-wlm munge && ./run tests/slurm.sh
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
conf=/etc/slurm/slurm.conf # the srun inside a job looks nowhere else
if [ -e "$conf" ]; then
  echo "$conf exists. This check will not touch a machine that has Slurm set up." >&2
  exit 1
fi
python -m pip install --quiet snakemake-executor-plugin-slurm
work=$(mktemp -d)
chmod 755 "$work"
daemons=()
finish() {
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$conf" "$work"
}
trap finish EXIT

host=$(hostname -s)
cat >"$conf" <<END
ClusterName=check
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$work/munge.socket
SlurmUser=root
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=8000
PartitionName=main Nodes=ALL Default=YES State=UP
END
mkdir "$work/state" "$work/spool"
(umask 077 && head -c 128 /dev/urandom >"$work/munge.key")
munged --foreground --socket "$work/munge.socket" --key-file "$work/munge.key" \
  --pid-file "$work/munge.pid" --seed-file "$work/munge.seed" 2>"$work/munge.log" &
daemons+=($!)
sleep 1
for daemon in slurmctld slurmd; do
  "$daemon" -D 2>"$work/$daemon.log" >&2 &
  daemons+=($!)
done
for _ in $(seq 30); do
  [ "$(sinfo --noheader --format %T 2>/dev/null)" = idle ] && break
  sleep 1
done

export SOURCE_DATE_EPOCH=1700000000
for place in local slurm; do
  mkdir "$work/$place"
  cp -r "$root/config.yaml" "$root/data" "$work/$place"
done
panjen run "$work/local/config.yaml" >/dev/null
timeout -s KILL 900 panjen run "$work/slurm/config.yaml" -- --workflow-profile slurm \
  --slurm-no-account --slurm-status-command squeue --slurm-init-seconds-before-status-checks 3 \
  --seconds-between-status-checks 3 >/dev/null || {
  tail -n 40 "$work"/slurm/results/logs/snakemake.log "$work"/*.log >&2
  exit 1
}
cmp "$work/local/results/manifest.json" "$work/slurm/results/manifest.json"
panjen verify "$work/slurm/results"
echo "$(grep -c 'submitted with SLURM jobid' "$work/slurm/results/logs/snakemake.log") Slurm jobs gave the same bytes as a local run."

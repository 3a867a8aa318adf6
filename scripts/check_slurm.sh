#!/usr/bin/env bash
# Run the job array of docs/cluster.md on a single-node Slurm, cancel a shard, submit again, and compare with one run.
#
# Needs root, navier-eval and its python on PATH, and: apt-get install slurmctld slurmd slurm-client munge iproute2
# The daemons live in namespaces of their own, with only a loopback interface, and end with this script.
set -euo pipefail
if [ "${1:-}" != inside ]; then exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" inside; fi

page=$(realpath "$(dirname "$0")/../docs/cluster.md")
folder=$(mktemp -d) && chmod 755 "$folder" && cd "$folder"
trap '[ $? = 0 ] || tail -n 5 ./*.log ./*.out; rm -rf "$folder"' EXIT
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # Slurm resolves no name on a host whose only address is 127.0.0.1

export SLURM_CONF=$folder/slurm.conf
cat > slurm.conf <<CONF
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/controller
SlurmdSpoolDir=$folder/node
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=main Nodes=localhost Default=YES State=UP
CONF
mungekey --create --keyfile munge.key
munged --key-file "$folder/munge.key" --socket "$folder/munge.socket" --pid-file "$folder/munged.pid" \
  --seed-file "$folder/munged.seed" --log-file "$folder/munged.log"
slurmctld -D > slurmctld.log 2>&1 &
slurmd -D > slurmd.log 2>&1 &

wait_until() {
  for _ in $(seq 600); do eval "$1" && return; sleep 0.2; done
  echo "Gave up waiting until: $1" >&2 && return 1
}
wait_until '[ "$(sinfo --noheader --format %t 2> /dev/null)" = idle ]'

python - "$page" <<'PYTHON'
import re
import sys
from pathlib import Path

import numpy as np

array, submit = re.findall(r"```sh\n(.*?)```", Path(sys.argv[1]).read_text().split("## Job arrays")[1], re.S)[:2]
Path("score.sbatch").write_text(array)
Path("submit.sh").write_text(submit)
rng = np.random.default_rng(0)
for number in range(3):
    np.save(f"piece_{number}.npy", rng.standard_normal((4, 2, 2**20), "f4"))
for number in range(600):  # links make 40 GB, which lasts long enough to be cancelled
    for side in ("prediction", "target"):
        Path(f"{side}_{number}.npy").symlink_to(f"piece_{rng.integers(3)}.npy")
sides = [f"{side}: {{path: {side}_*.npy, dims: [sample, channel, x]}}\n" for side in ("prediction", "target")]
Path("eval.yaml").write_text("".join(sides))
PYTHON

bash submit.sh
wait_until 'grep --quiet --no-messages moments shards/3.state'
scancel "$(squeue --noheader --array --format %i | grep '_3$')"
wait_until '[ -z "$(squeue --noheader --name score.sbatch)" ]'
scancel --name wrap  # the merge, which would wait for ever
grep --no-filename 'The same command resumes' slurm-*_3.out
[ ! -e report.json ]

bash submit.sh
wait_until '[ -z "$(squeue --noheader)" ]'
grep --no-filename Resuming slurm-*.out
navier-eval run -c eval.yaml -o single.json > /dev/null
python - <<'PYTHON'
from math import isclose

from navier_eval import read_report

merged, single = (read_report(name).results for name in ("report.json", "single.json"))
for one, other in zip(merged, single, strict=True):
    assert (one.metric, one.at, one.count) == (other.metric, other.at, other.count)
    assert isclose(one.value, other.value, rel_tol=1e-12), (one, other)
print(f"All {len(merged)} rows of the job array equal the single run's.")
PYTHON
sinfo --version

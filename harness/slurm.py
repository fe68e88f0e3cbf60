"""A real Slurm cluster of two nodes, in a network namespace that has nothing but loopback.

Each node has a host name, a temporary folder and a process namespace of its own, so that it can be lost as a whole.
"""

import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from factory.cache import writable_folder
from harness.studies import wait_until

NODES = ("node1", "node2")
GPUS_PER_NODE = 4

_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter", "setpriv")
_OWN_PROCESSES = ("--pid", "--fork", "--kill-child", "--mount-proc")

_HOSTS = """\
127.0.0.1 localhost controller
127.0.0.2 node1
127.0.0.3 node2
"""

# Slurm resolves no address at all unless the machine has one besides 127.0.0.1.
_NETWORK_SETUP = """
hostname controller
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mount --bind hosts /etc/hosts
mount --bind nsswitch.conf /etc/nsswitch.conf
"""

_SLURM_CONF = """\
ClusterName=test
SlurmctldHost=controller
SlurmUser=root
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
MailProg=/bin/true

# A requeued job waits until its credential has expired, which takes two minutes by default.
AuthInfo=socket={folder}/munge.socket,cred_expire=10
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MessageTimeout=60
ReturnToService=2

# These keep Slurm away from this machine's control groups, and let a node claim more than the machine has.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides

SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE

NodeName=DEFAULT CPUs=16 RealMemory=131072 Gres=gpu:{gpus}
NodeName=node1 Port=6821
NodeName=node2 Port=6822
PartitionName=normal Nodes=ALL PriorityTier=1 Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


def why_unavailable():
    """Returns the reason why no cluster can be started here, or None if one can."""
    missing = [name for name in _PROGRAMS if not shutil.which(name, path=_SYSTEM_PATH)]
    if missing:
        return f"{missing[0]} is not installed; the tests need slurmctld, slurmd, slurm-client, munge and iproute2"
    probe = subprocess.run(["unshare", "--net", "--uts", *_OWN_PROCESSES, "true"], capture_output=True, text=True)
    if probe.returncode:
        return f"this user may not make namespaces ({probe.stderr.strip()})"
    return None


class Job:
    def __init__(self, cluster, number, folder):
        self._cluster = cluster
        self.number = number
        self._log = folder / f"slurm-{number}.out"

    def field(self, name):
        """Returns one of the fields that `scontrol show job` prints, such as JobState."""
        description = self._cluster.call("scontrol", "show", "job", self.number)
        return re.search(rf"\s{name}=(\S*)", description)[1]

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def wait_until(self, condition):
        """Fails as soon as the job has ended without meeting the condition."""

        def is_met():
            has_ended = self.field("JobState") in ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL")
            if condition():
                return True
            assert not has_ended, f"the job ended as {self.field('JobState')}:\n{self.log()}"
            return False

        wait_until(is_met, pause=1)

    def wait_for_state(self, state):
        self.wait_until(lambda: self.field("JobState") == state)

    def update(self, *settings):
        self._cluster.call("scontrol", "update", f"JobId={self.number}", *settings)

    def cancel(self):
        self._cluster.call("scancel", self.number)
        self.wait_for_state("CANCELLED")


class Cluster:
    def __init__(self, folder):
        self._folder = folder
        self._daemons = {}
        self._environment = {
            "PATH": _SYSTEM_PATH,
            "HOME": str(folder / "home"),
            "SLURM_CONF": str(folder / "slurm.conf"),
            "FACTORY_CACHE": str(writable_folder()),
            "RAY_TMPDIR": str(folder / "tmp"),
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        self._write_settings()
        munged = "munged --foreground --force --key-file=munge.key --seed-file=munge.seed --pid-file=munge.pid"
        script = f"{_NETWORK_SETUP}exec {munged} --socket={self._folder}/munge.socket"
        self._start_daemon("munge", "unshare", "--net", "--uts", "--mount", "bash", "-ec", script)
        # The other programs join munged's namespaces, which are ready once it listens.
        wait_until((self._folder / "munge.socket").exists)
        self._start_daemon("controller", *self._inside(self._folder), "slurmctld", "-D")
        for node in NODES:
            self._start_node(node)

    def stop(self):
        for daemon in self._daemons.values():
            daemon.kill()
            daemon.wait()

    def _start_node(self, node):
        # The shell stays as process 1 of the node, where it reaps the processes that lose their parent.
        script = f"hostname {node}; mount -t tmpfs tmpfs tmp; slurmd -D -N {node} & wait"
        self._start_daemon(node, *self._inside(self._folder), "unshare", "--uts", *_OWN_PROCESSES, "bash", "-c", script)
        wait_until(lambda: self.call("sinfo", "-h", "-n", node, "-o", "%T").strip() in ("idle", "mixed"), pause=0.5)

    def lose_node(self, node):
        """Kills all of the node's processes at once, as a power cut would."""
        self._daemons[node].kill()
        self._daemons[node].wait()
        # The controller would come to this by itself, after five minutes of silence.
        self.call("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=Not responding")

    def restore_node(self, node):
        self.call("scontrol", "update", f"NodeName={node}", "State=RESUME")
        self._start_node(node)

    def close_queue(self):
        """Jobs that are running go on, but no other starts, as on a busy cluster. Urgent jobs are exempt."""
        self.call("scontrol", "update", "PartitionName=normal", "State=DOWN")

    def open_queue(self):
        self.call("scontrol", "update", "PartitionName=normal", "State=UP")

    def call(self, *command, folder=None, environment=None):
        """Runs one of Slurm's commands, and returns what it printed."""
        done = subprocess.run(
            [*self._inside(folder or self._folder), *map(str, command)],
            env=self._environment | (environment or {}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def submit(self, folder, *arguments, factory=None, **environment):
        """Calls `sbatch` in that folder. As after `uv tool install`, the PATH has a link to `factory`, and no `ray`."""
        links = Path(tempfile.mkdtemp(dir=self._folder))
        (links / "factory").symlink_to(factory or Path(sys.executable).with_name("factory"))
        environment["PATH"] = f"{links}:{_SYSTEM_PATH}"
        number = self.call("sbatch", "--parsable", *arguments, folder=folder, environment=environment)
        return Job(self, number.strip(), folder)

    def _inside(self, folder):
        """Returns the start of a command that runs in the cluster's namespaces, in that folder."""
        return ["nsenter", f"--target={self._daemons['munge'].pid}", "--net", "--uts", "--mount", f"--wdns={folder}"]

    def _start_daemon(self, name, *command):
        """The daemon dies with this process, and prints to its output, which pytest shows after a failure."""
        self._daemons[name] = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *command], cwd=self._folder, env=self._environment, stdin=subprocess.DEVNULL
        )

    def _write_settings(self):
        files = {
            "hosts": _HOSTS,
            "nsswitch.conf": "hosts: files\n",
            "munge.key": secrets.token_hex(32),
            "slurm.conf": _SLURM_CONF.format(folder=self._folder, gpus=GPUS_PER_NODE),
            "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
            "gres.conf": f"Name=gpu File={self._folder}/nvidia[0-{GPUS_PER_NODE - 1}]\n",
            "home/ray_bootstrap_config.yaml": "{}",  # without it, Ray's head calls the cloud-metadata addresses
        }
        for name in ("home", "state", "tmp", *NODES):
            (self._folder / name).mkdir()
        for name, text in files.items():
            (self._folder / name).write_text(text)
        (self._folder / "munge.key").chmod(0o600)
        for index in range(GPUS_PER_NODE):
            (self._folder / f"nvidia{index}").symlink_to(os.devnull)


@contextmanager
def slurm_cluster():
    # The path must be short, as it holds sockets.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        cluster = Cluster(Path(folder))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()

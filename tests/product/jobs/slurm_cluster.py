"""A real Slurm of one node, from the system's packages, that shares nothing with the system's own.

Its daemons, key, state and ports are private to the namespaces that `isolate` makes.
"""

import os
import shutil
import socket
import subprocess
import sys
import time

from support import PATIENCE

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "ip", "unshare")
GPUS = 4

SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
TmpFS={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
{node} NodeAddr=127.0.0.1 Gres=gpu:{gpus}
PartitionName=DEFAULT Nodes=ALL State=UP
PartitionName=usual Default=YES
PartitionName=gentle GraceTime=60
PartitionName=urgent PriorityTier=2
"""


def isolate():
    """Starts this program again in namespaces of its own, or exits with 77 if it cannot.

    As the first process there, it takes every daemon and job with it, however it ends.
    """
    if os.getpid() == 1 and "TILEGRAD_ISOLATED" in os.environ:
        return
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    unshare = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    missing = [name for name in PROGRAMS if not shutil.which(name)]
    if missing:
        reason = f"no {', '.join(missing)} (Debian: slurmctld slurmd slurm-client munge iproute2)"
    elif os.geteuid() != 0 or subprocess.call([*unshare, "true"]) != 0:
        reason = "Slurm's daemons need root, and the right to make namespaces"
    else:
        os.environ["TILEGRAD_ISOLATED"] = "1"
        os.execvp("unshare", [*unshare, sys.executable, "-B", *sys.argv])
    print(f"skipped: {reason}")
    sys.exit(77)


def run(*words, **options):
    done = subprocess.run(
        words, capture_output=True, text=True, timeout=PATIENCE, check=False, **options
    )
    assert done.returncode == 0, f"{words} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.daemons = []
        for name in [name for name in os.environ if name.startswith(("SLURM", "SBATCH", "SQUEUE"))]:
            del os.environ[name]
        os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
        self.make_network()
        self.write_settings()
        key = folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        self.wait_until((folder / "munge.socket").exists)
        self.start("slurmctld", "-D")
        self.start("slurmd", "-D")
        self.wait_until(lambda: run("sinfo", "-h", "-p", "usual", "-o", "%T") == "idle")

    def make_network(self):
        """Slurm resolves no address, not even the loopback's, until an interface has one."""
        socket.sethostname("localhost")
        for words in (
            "link set lo up",
            "link add near type veth peer name far",
            "address add 192.0.2.1/24 dev near",
            "link set near up",
            "link set far up",
        ):
            run("ip", *words.split())

    def write_settings(self):
        """The GPUs are only names, which Slurm hands out in CUDA_VISIBLE_DEVICES."""
        node = run("slurmd", "-C").splitlines()[0]
        (self.folder / "slurm.conf").write_text(
            SETTINGS.format(folder=self.folder, node=node, gpus=GPUS)
        )
        for gpu in range(GPUS):
            (self.folder / f"gpu{gpu}").symlink_to("/dev/null")
        (self.folder / "gres.conf").write_text(f"Name=gpu File={self.folder}/gpu[0-{GPUS - 1}]\n")
        (self.folder / "spool").mkdir()

    def start(self, *words):
        with open(self.folder / "daemons.log", "a") as log:
            self.daemons.append(subprocess.Popen(words, stdout=log, stderr=log))

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            is_up = all(daemon.poll() is None for daemon in self.daemons)
            assert is_up and time.monotonic() < deadline, (self.folder / "daemons.log").read_text()
            time.sleep(0.1)

    def stop(self):
        for daemon in reversed(self.daemons):
            daemon.terminate()
            daemon.wait(PATIENCE)

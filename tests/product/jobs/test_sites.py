"""What a site's scheduler, launcher, file system and hardware really do, in mocks."""

import os
import re
import signal
import unittest
from pathlib import Path

import support
from support import STOPPED, TILEGRAD, JobCase

ROOT = Path(__file__).resolve().parents[3]
ENDLESS = "--steps 100000000 --out run"


class Memory(JobCase):
    def memory_taken(self, launcher=(), **environment):
        out = f"run{len(os.listdir(self.folder))}"
        log = self.train(f"--steps 1 --gpus 0 --out {out}", launcher=launcher, **environment)
        return float(re.search(r"and ([0-9.]+) GiB of ", log)[1])

    def test_what_slurm_granted_is_the_limit(self):
        grants = (
            {"SLURM_MEM_PER_NODE": "1024"},
            {"SLURM_MEM_PER_CPU": "256", "SLURM_CPUS_ON_NODE": "4"},
            {"SLURM_MEM_PER_GPU": "512", "SLURM_GPUS_ON_NODE": "2"},
        )
        for grant in grants:
            self.assertEqual(self.memory_taken(**grant), 0.9)
        self.assertEqual(self.memory_taken(SLURM_MEM_PER_NODE="0"), self.memory_taken())

    def test_so_is_the_point_where_a_control_group_throttles(self):
        self.require(["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt"], "cannot mount")
        if "0::" not in Path("/proc/self/cgroup").read_text():
            self.skipTest("this system has no control groups of version 2")
        script = """mount -t tmpfs none /sys/fs/cgroup && echo max >/sys/fs/cgroup/memory.max &&
            echo 1073741824 >/sys/fs/cgroup/memory.high && exec "$@" """
        self.assertEqual(self.memory_taken(["unshare", "-rm", "sh", "-c", script, "sh"]), 0.9)

    def test_a_gpus_numa_node_is_not_the_hosts(self):
        """hwloc's description of a Grace Hopper, cut down to one core."""
        sets = 'cpuset="0x1" complete_cpuset="0x1" nodeset="{0}" complete_nodeset="{0}"'.format
        (self.folder / "machine.xml").write_text(
            f"""<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0">
<object type="Machine" os_index="0" {sets("0x3")} allowed_cpuset="0x1" allowed_nodeset="0x3">
<object type="NUMANode" os_index="0" {sets("0x1")} local_memory="{1 << 30}"/>
<object type="NUMANode" os_index="1" {sets("0x2")} subtype="GPUMemory" local_memory="{96 << 30}"/>
<object type="Core" os_index="0" {sets("0x3")}>
<object type="PU" os_index="0" {sets("0x3")}/>
</object>
</object>
</topology>
"""
        )
        self.assertEqual(self.memory_taken(HWLOC_XMLFILE="machine.xml"), 0.9)


class Scripts(JobCase):
    def test_a_heterogeneous_job_has_a_line_for_each_component(self):
        programs = {
            "squeue": 'case "$*" in *%L) text=1:30:00 ;; *) text=RUNNING ;; esac\n'
            "echo $text; echo $text",
            "srun": 'echo "srun $*"; exit 75',
            "scontrol": 'echo "scontrol $*"',
        }
        for name, text in programs.items():
            (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (self.folder / name).chmod(0o755)
        slurm = {"SLURM_JOB_ID": "7", "SLURM_HET_SIZE": "2"}
        slurm |= {"SLURM_CPUS_PER_TASK_HET_GROUP_0": "3", "SLURM_CPUS_PER_TASK_HET_GROUP_1": "5"}
        slurm["PATH"] = f"{self.folder}:{os.environ['PATH']}"
        expected = {"one-node": ["3"], "several-nodes": ["3", "5"], "requeue": ["3"]}
        for name, cpus in expected.items():
            job = self.launch(["bash", f"{ROOT}/examples/slurm/{name}.sh", "--steps=1"], **slurm)
            command = r"--cpus-per-task (\d) tilegrad train .*?--time-limit 1:30:00 --steps=1"
            self.assertEqual(re.findall(command, job.expect(STOPPED)), cpus, job.log)
        self.assertIn("scontrol requeue 7\n", job.log)


class Locks(JobCase):
    """strace grants a job's lock without asking the kernel, as another node's kernel would."""

    def start_on_another_node(self, flags, result="retval=0"):
        self.require(["strace", "true"], "strace is missing, or may not trace")
        strace = ["strace", "-o", "calls", "-P", f"{self.folder}/run/.lock", "-e", "trace=fcntl"]
        launcher = [*strace, "-e", f"inject=fcntl:{result}"]
        return self.start(flags, launcher, ASAN_OPTIONS="detect_leaks=0")

    def test_a_second_job_is_refused_whatever_the_kernel_says(self):
        first = self.start(ENDLESS)
        first.wait_for("  loss ")
        for result in ("retval=0", "error=ENOSYS"):
            log = self.start_on_another_node(ENDLESS, result).expect(1)
            self.assertIn(f"run is in use by another job (process {first.process.pid} on ", log)
            self.assertIn("INJECTED", (self.folder / "calls").read_text())
        first.process.terminate()
        first.expect(STOPPED)
        self.assertEqual((self.folder / "run/.lock").read_text(), "")

    def test_a_job_that_shows_no_life_loses_the_folder_and_then_saves_nothing(self):
        first = self.start(ENDLESS)
        first.wait_for("  loss ")
        first.process.send_signal(signal.SIGSTOP)
        self.addCleanup(first.process.send_signal, signal.SIGCONT)
        second = self.start_on_another_node(f"{ENDLESS} --time-limit 10")
        second.wait_for("  loss ")
        first.process.send_signal(signal.SIGCONT)
        self.assertIn("in use by another job", first.expect(1))
        self.assertEqual(self.checkpoints("run"), [])
        os.kill(int((self.folder / "run/.lock").read_text().split()[0]), signal.SIGTERM)
        second.expect(STOPPED)


class OneTask(JobCase):
    def test_commands_that_need_no_ranks_join_none(self):
        step = {"SLURM_STEP_NUM_TASKS": "2"}
        self.assertIn("version:", self.launch([TILEGRAD, "info"], **step).expect(0))
        flags = "tokenize --model config.json --data text.txt --out text.npy"
        self.launch([TILEGRAD, *flags.split()], **step).expect(0)
        self.assertIn("--alone", self.train("--steps 1 --out run", 1, **step))


@unittest.skipUnless(os.environ.get("TILEGRAD_TEST_MPIRUN"), "needs Open MPI")
class Ranks(JobCase):
    def start_two(self, script, flags, **environment):
        """Each task runs the script, with the command as its arguments and its number as $rank."""
        script = f"rank=$OMPI_COMM_WORLD_RANK; echo $$ >pid$rank; {script}"
        launcher = [f"{ROOT}/tests/support/mpi/launch.sh", "-n", "2", "sh", "-c", script, "sh"]
        return self.start(f"--cpus 1 --gpus 0 {flags}", launcher, **environment)

    def signal_rank(self, rank, number):
        os.kill(int((self.folder / f"pid{rank}").read_text()), number)

    def test_a_task_that_never_joins(self):
        script = '[ $rank = 0 ] || exec sleep 100; exec "$@"'
        log = self.start_two(script, ENDLESS, TILEGRAD_RANK_TIMEOUT="2").expect(1)
        self.assertRegex(log, "gave up after 2 seconds .* to join .*--alone")

    def test_a_frozen_rank_is_named_and_given_up(self):
        job = self.start_two('exec "$@"', ENDLESS, TILEGRAD_RANK_TIMEOUT="5")
        job.wait_for("  loss ")
        self.signal_rank(1, signal.SIGSTOP)
        log = job.expect(1)
        self.assertRegex(log, "waiting for rank 1 on .*not answer; giving up after 5 seconds\n")
        self.assertIn("gave up after 5 seconds of waiting for rank 1", log)

    def test_a_slow_rank_is_waited_for(self):
        """Its disk takes twice the timeout to sync the first part of a checkpoint."""
        self.require(["strace", "true"], "strace is missing, or may not trace")
        delay = "strace -f -o calls -e trace=fsync -e inject=fsync:delay_enter=8s:when=1"
        script = f'[ $rank = 0 ] || exec {delay} "$@"; exec "$@"'
        log = self.start_two(script, "--steps 2 --out run", TILEGRAD_RANK_TIMEOUT="4").expect(0)
        self.assertRegex(log, "waiting for rank 1 on .*is busy; giving up after 96 seconds")

    def test_tasks_that_have_only_pmixs_variables_form_one_run(self):
        script = 'unset OMPI_COMM_WORLD_SIZE; exec "$@"'
        job = self.start_two(script, ENDLESS, SLURM_STEP_NUM_TASKS="1")
        job.wait_for("  loss ")
        job.wait_for("workers of rank 1 of 2")
        self.signal_rank(1, signal.SIGHUP)
        self.assertIn("SIGHUP: stopping", job.expect(STOPPED))
        self.assertEqual(self.saved_steps("run"), [len(self.losses("run"))])

    def test_an_error_of_one_rank_has_all_save(self):
        flags = "--steps 400 --trace /dev/full --trace-steps 2:300 --out run"
        self.assertIn("No space left", self.start_two('exec "$@"', flags).expect(1))
        self.assertEqual(self.saved_steps("run"), [len(self.losses("run"))])


if __name__ == "__main__":
    support.main()

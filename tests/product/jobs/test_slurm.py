"""The scripts of examples/slurm under a real Slurm, with only their resources overridden.

TILEGRAD_EMULATED names the command with emulated GPUs, where the build has one.
"""

import json
import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

import slurm_cluster
import support
from slurm_cluster import run
from support import STOPPED, JobCase

EXAMPLES = Path(__file__).resolve().parents[3] / "examples/slurm"
EMULATED = os.environ.get("TILEGRAD_EMULATED")
RUN = support.RUN.removesuffix(" --cpus 2")
ENDLESS = "--steps 100000000"
SMALL = "--nodes=1 --gpus-per-node=0 --cpus-per-task=1 --mem=1G --time=10"

# The emulator stands in for CUDA, which shows as many cards as CUDA_VISIBLE_DEVICES names.
COMMAND = f"""#!/bin/bash
IFS=, read -ra cards <<<"${{CUDA_VISIBLE_DEVICES:-}}"
[[ ${{#cards[@]}} -gt 0 && $TILEGRAD_EMULATED ]] ||
    CUDA_VISIBLE_DEVICES= exec {shlex.quote(support.TILEGRAD)} "$@"
export TILEGRAD_EMULATED_GPUS=${{#cards[@]}} STARPU_WORKERS_NOBIND=1 STARPU_SUBALLOCATOR=0
exec "$TILEGRAD_EMULATED" "$@"
"""


def setUpModule():
    global slurm
    scratch = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(scratch.cleanup)
    command = Path(scratch.name, "tilegrad")
    command.write_text(COMMAND)
    command.chmod(0o755)
    os.environ["PATH"] = f"{scratch.name}:{os.environ['PATH']}"
    slurm = slurm_cluster.Cluster(command.parent)
    unittest.addModuleCleanup(slurm.stop)


class Batch:
    """A submitted job."""

    def __init__(self, folder, words):
        self.id = run("sbatch", "--parsable", *words, cwd=folder)
        self.folder = folder

    @property
    def log(self):
        return "".join(path.read_text() for path in self.folder.glob(f"slurm-{self.id}[._]*"))

    def ask(self, field):
        return run("squeue", "--noheader", "--states=all", "--jobs", self.id, "--Format", field)

    def has_left(self):
        return not run("squeue", "--noheader", "--jobs", self.id)

    def wait_for(self, text, count=1):
        slurm.wait_until(lambda: self.log.count(text) >= count or self.has_left())
        assert self.log.count(text) >= count, self.log

    def expect(self, status):
        slurm.wait_until(self.has_left)
        assert set(self.ask("exit_code").split()) == {str(status << 8)}, self.log
        return self.log

    def cancel(self):
        run("scancel", self.id)
        slurm.wait_until(self.has_left)


class Scripts(JobCase):
    def submit(self, resources, *words):
        job = Batch(self.folder, [*f"{SMALL} {resources}".split(), *words])
        self.addCleanup(job.cancel)
        return job

    def submit_script(self, name, flags, resources=""):
        return self.submit(resources, EXAMPLES / name, *support.with_flags(RUN, flags))

    def assert_goes_on_as_unbroken(self, out):
        """The stopped run must have lost no step, and a job outside Slurm can finish it."""
        step = len(self.losses(out))
        self.assertEqual(self.saved_steps(out)[-1], step)
        for folder in (out, f"{out}-whole"):
            self.train(f"--cpus 1 --gpus 0 --steps {step + 2} --out {folder}")
        self.assert_same_run(out, f"{out}-whole")

    def test_one_node_takes_what_it_was_given_and_resumes(self):
        cores = min(2, len(os.sched_getaffinity(0)))
        resources = f"--cpus-per-task={cores} --threads-per-core=1"
        job = self.submit_script("one-node.sh", f"{ENDLESS} --out run", resources)
        job.wait_for("  loss ")
        self.assertRegex(job.log, f"workers: {cores} CPU .*, 0 GPU.* 0.9 GiB .*, for 0:09:")
        run("scancel", "--signal=USR1", job.id)
        self.assertIn("SIGUSR1: stopping", job.expect(STOPPED))

        flags = f"--steps {len(self.losses('run')) + 2}"
        self.submit_script("one-node.sh", f"{flags} --out run", resources).expect(0)
        self.train(f"{flags} --cpus {cores} --gpus 0 --out whole")
        self.assert_same_run("run", "whole")

    @unittest.skipUnless(EMULATED, "this build has no emulated GPUs")
    def test_one_node_with_several_gpus(self):
        flags = "--steps 3 --split 3"
        job = self.submit_script("one-node.sh", f"{flags} --out run", "--gpus-per-node=3")
        self.assertRegex(job.expect(0), "workers: 0 CPU .*, 3 GPU")
        self.train(f"{flags} --gpus 0 --out whole")
        self.assert_close_losses("run", "whole")

    @unittest.skipUnless(os.environ.get("TILEGRAD_HAS_MPI"), "this build has no MPI")
    def test_several_tasks_form_one_run(self):
        if "pmix" not in subprocess.getoutput("srun --mpi=list"):
            self.skipTest("this Slurm has no PMIx")
        resources = "--ntasks-per-node=2 --overcommit"
        job = self.submit_script("several-nodes.sh", f"{ENDLESS} --out run", resources)
        job.wait_for("  loss ")
        job.wait_for("workers of rank 1 of 2")
        run("scancel", "--signal=USR1", job.id)
        self.assertEqual(job.expect(STOPPED).count("SIGUSR1: stopping"), 1)

        flags = f"--steps {len(self.losses('run')) + 2}"
        self.submit_script("several-nodes.sh", f"{flags} --out run", resources).expect(0)
        self.train(f"{flags} --cpus 1 --gpus 0 --out whole")
        self.assert_close_losses("run", "whole")

    def test_a_job_comes_back_after_preemptions_but_not_after_scancel(self):
        for partition in ("usual", "gentle"):
            with self.subTest(partition):
                job = self.submit_script("requeue.sh", ENDLESS, f"--partition={partition}")
                job.wait_for("  loss ")
                self.submit("--partition=urgent --exclusive --mem=0", "--wrap=true").expect(0)
                self.assertIn("SIGTERM: stopping", job.log)
                job.wait_for("resuming from the checkpoint")
                job.cancel()
                self.assertEqual(job.log.count("SIGTERM: stopping"), 2, job.log)
                self.assertEqual((job.ask("State"), job.ask("RestartCnt")), ("CANCELLED", "1"))
                self.assert_goes_on_as_unbroken(f"runs/job-{job.id}")

    def test_each_job_of_an_array_requeues_itself_until_it_is_finished(self):
        # With a second to live, the first job makes one step, and the second saves the model.
        job = self.submit_script(
            "requeue.sh", "--steps 1 --batch 12 --time-limit 0:01", "--array=0-1"
        )
        log = job.expect(0)
        self.assertIn("the time limit is near", log)
        self.assertEqual(log.count("resuming from the checkpoint of step 1\n"), 2, log)
        self.train("--cpus 1 --gpus 0 --steps 1 --batch 12 --out whole")
        for task in (0, 1):
            self.assert_same_run(f"runs/job-{job.id}_{task}", "whole")

    def test_one_of_two_tasks_runs_the_command(self):
        shell = '[ $SLURM_PROCID = 0 ] || exit 0; tilegrad info && ! tilegrad train "$@"'
        for mpi in {"none", "pmix"} & set(subprocess.getoutput("srun --mpi=list").split()):
            srun = ["srun", f"--mpi={mpi}", "-n2", "--overcommit", "--mem=1G"]
            words = [*srun, "sh", "-c", shell, "sh", *RUN.split()]
            self.assertIn("--alone", self.launch(words, TILEGRAD_RANK_TIMEOUT="2").expect(0))

    def test_a_failed_job_is_not_requeued(self):
        job = self.submit_script("requeue.sh", "--data absent.txt")
        self.assertIn("absent.txt", job.expect(1))
        self.assertEqual(job.ask("RestartCnt"), "0")

    def test_the_array_traces_each_policy(self):
        job = self.submit_script("compare-policies.sh", "--split 2")
        job.expect(0)
        for policy in ("tilegrad", "dmdas", "lws", "eager"):
            out = f"policies-{job.id}/{policy}"
            options = json.loads((self.folder / out / "run.json").read_text())["options"]
            self.assertEqual(options["sched"], policy)
            self.assertIn(policy, (self.folder / out / "report.txt").read_text())
            self.assert_same_run(out, f"policies-{job.id}/tilegrad")
        traces = [f"policies-{job.id}/{policy}/trace.json" for policy in ("tilegrad", "dmdas")]
        self.assertIn("dmdas", run("tilegrad", "report", *traces, cwd=self.folder))


if __name__ == "__main__":
    slurm_cluster.isolate()
    support.main()

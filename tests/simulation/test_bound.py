"""No policy's step is shorter than the lower bound from any other's, on seeded machines and models."""

import random
import unittest

from test_simulate import MACHINE, Case

POLICIES = ["tilegrad", "pinned", "dmdas", "lws", "eager"]
CASES = 6


def random_machine(draw, kind):
    """Changes to MACHINE. It has no caches and no time to launch, so a task takes as long under
    any policy, which is what the bound assumes."""
    changes = {"noise": draw.choice([0, 0.1]), "cpu.cores": 8, "cpu.f32_gflops": 25}
    if kind == "cores":
        return changes, f"--gpus 0 --cpus {draw.choice([2, 3, 4])}"
    link = draw.choice([5, 100, 10000])
    card = {**MACHINE["gpus"][0], "f32_gflops": 100, "pcie_gb_s": link, "ops": {"matmul": 1}}
    changes["gpus"] = [{**card, "count": draw.choice([2, 3])}]
    if kind == "mixed":
        changes["gpus"].append({**card, "name": "slow", "count": 1, "f32_gflops": 50})
    changes["links.switch_gb_s"] = changes["links.host_gb_s"] = link
    return changes, "--cpus 2"


class Bound(Case):
    def test_no_policy_beats_the_bound_of_another(self):
        draw = random.Random(1)
        closest = 0
        for case in range(CASES):
            kind = ["cores", "gpus", "mixed"][case % 3]
            changes, flags = random_machine(draw, kind)
            flags += f" --seed {case} --batch {draw.choice([12, 48])} "
            flags += self.transformer(draw.choice([64, 128]), draw.choice([1, 2]))
            with self.subTest(kind=kind, flags=flags):
                runs = [self.simulate(f"{flags} --sched {name}", changes) for name in POLICIES]
                best = min(run["step_ms"] for run in runs)
                bounds = [run["lower_bound_ms"] for run in runs]
                self.assertLessEqual(max(bounds), best)
                closest = max(closest, min(bounds) / best)
                if kind == "cores":
                    continue
                free = [
                    self.simulate(f"{flags} --sched {name} --free-placement", changes)
                    for name in ("tilegrad", "dmdas")
                ]
                bounds = [run["free_lower_bound_ms"] for run in runs]
                bounds += [run["lower_bound_ms"] for run in free]
                self.assertLessEqual(max(bounds), min(run["step_ms"] for run in runs + free))
        # A bound of 0 would pass all of the above.
        self.assertGreater(closest, 0.9)

    def test_a_policy_that_overloads_one_gpu_does_not_raise_the_bound(self):
        card = {**MACHINE["gpus"][0], "count": 4, "f32_gflops": 100, "pcie_gb_s": 1000}
        changes = {"gpus": [card], "links.switch_gb_s": 1000, "links.host_gb_s": 1000}
        flags = f"{self.transformer(128, 2)} --batch 48 --cpus 1"
        ours = self.simulate(flags, changes)
        theirs = self.simulate(f"{flags} --sched random", changes)
        busiest = max(device["busy_share"] for device in theirs["devices"]) * theirs["step_ms"]
        self.assertGreater(busiest, ours["step_ms"])
        self.assertAlmostEqual(theirs["lower_bound_ms"] / ours["lower_bound_ms"], 1, delta=0.02)


if __name__ == "__main__":
    unittest.main()

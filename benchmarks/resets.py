"""How good the advice on unflagged resets is: `python -m benchmarks.resets [SOURCE...]`.

Every flag and stored successor is hidden, and the advice is scored against the true ends: for a SOURCE, those that
its recipe finds; for random rollouts of Gymnasium's environments, those that were logged.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.measure import table
from d4conv.analysis.advice import probable_resets
from d4conv.columns.base import ArrayColumn
from d4conv.pipeline import Reading

CLASSIC = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCarContinuous-v0")
MUJOCO = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5", "Swimmer-v5", "Reacher-v5")


def score(columns, ends):
    """Resets, alarms, and alarms that are resets."""
    alarms, ends = probable_resets(columns, np.zeros(len(ends), bool)), ends[:-1]
    return np.array([ends.sum(), len(alarms), ends[alarms].sum()])


def of_source(source):
    data = Reading(source).segmented()
    return data.lineage.recipe, score(data.frame.columns, data.plan.end != 0)


def rollout(name, rows, seed):
    """Observations, actions, and which rows end an episode."""
    env, log = gym.make(name), []
    state, _ = env.reset(seed=seed)
    env.action_space.seed(seed)
    for _ in range(rows):
        action = env.action_space.sample()
        successor, _, terminated, truncated, _ = env.step(action)
        log.append((state, action, terminated or truncated))
        state = env.reset()[0] if terminated or truncated else successor
    return tuple(map(np.array, zip(*log, strict=True)))


def of_rollouts(name):
    runs = (rollout(name, rows, seed) for seed, rows in enumerate((30_000, 5_000, 10_000, 2_000)))
    return sum(score({"observation": ArrayColumn(s), "action": ArrayColumn(a)}, ends) for s, a, ends in runs)


def report(title, scores):
    def row(name, resets, alarms, hits):
        return name, resets, alarms, *(f"{hits / whole:.3f}" if whole else "" for whole in (alarms, resets))

    rows = [row(name, *counts) for name, counts in (scores | {"all": sum(scores.values())}).items()]
    table(title, ["", "resets", "alarms", "precision", "recall"], rows)


def main(sources):
    by_recipe = {}
    for recipe, counts in map(of_source, map(Path, sources)):
        by_recipe[recipe] = by_recipe.get(recipe, 0) + counts
    if sources:
        report(f"{len(sources)} files, by recipe", dict(sorted(by_recipe.items())))
    report("Rollouts", {name: of_rollouts(name) for name in CLASSIC + MUJOCO * bool(find_spec("mujoco"))})


if __name__ == "__main__":
    main(sys.argv[1:])

"""A linear model of a file's own steps, which says how surprising each step is."""

from dataclasses import dataclass

import numpy as np

from d4conv.columns.base import Array, Column

_WINDOWS, _WINDOW_ROWS = 8, 2048
_LARGEST = 1e12
"""Beyond this a value is a sentinel or damage, and would swamp the fit."""


@dataclass(frozen=True)
class Dynamics:
    weights: Array
    """From [observation, action, 1, next observation] to residuals that are uncorrelated and of unit size."""
    by_feature: Array
    """From the same to each feature's own residual, in units of its usual size."""

    def breadth(self, before: Array, actions: Array, after: Array) -> Array:
        """The residual that a third of the features reach. A reset moves most of them, a contact or a switch few."""
        return np.asarray(np.quantile(np.abs(_stacked(before, actions, after) @ self.by_feature), 2 / 3, axis=1))

    def surprise(self, before: Array, actions: Array, after: Array) -> Array:
        """The size of each step's residual. An ordinary step scores about 1."""
        residuals = _stacked(before, actions, after) @ self.weights
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", residuals, residuals) / residuals.shape[1]), np.float32)


def _stacked(before: Array, actions: Array, after: Array) -> Array:
    parts = [before, actions, np.ones((len(before), 1)), after]
    return np.hstack([part.reshape(len(before), -1).real for part in parts], dtype=np.float64, casting="unsafe")


def fit(observations: Column, actions: Column) -> Dynamics | None:
    """Fit on windows spread over the file, again and again without the worst steps, which include the resets."""
    steps = len(observations) - 1
    starts = range(0, steps, max(_WINDOW_ROWS, steps // _WINDOWS))
    windows = []
    for start in starts:
        stop = min(start + _WINDOW_ROWS, steps)
        states = observations.read(start, stop + 1)
        windows.append(_stacked(states[:-1], actions.read(start, stop), states[1:]))
    width = observations.width
    table = np.concatenate([np.empty((0, 2 * width + actions.width + 1)), *windows])
    table = table[(np.abs(table) < _LARGEST).all(axis=1)]
    if len(table) < 20 or not table[:, :width].std(axis=0).any():
        return None

    try:
        return _fitted(table, width)
    except np.linalg.LinAlgError:
        return None


def _fitted(table: Array, width: int) -> Dynamics:
    # Both maps are linear in a row of the table, so they fold into one matrix at the end.
    spread = table[:, : -width - 1].std(axis=0)
    to_inputs = np.eye(table.shape[1])[:, :-width]
    to_inputs[:, :-1] /= spread + 1e-9
    to_inputs[-width - 1, :-1] = -table[:, : -width - 1].mean(axis=0) / (spread + 1e-9)
    to_steps = np.eye(table.shape[1])[:, -width:] - np.eye(table.shape[1])[:, :width]
    to_steps = (to_steps / (spread[:width] + 1e-3 * spread[:width].mean()))[:, spread[:width] > 0]
    inputs, moves = table @ to_inputs, table @ to_steps

    scores = np.linalg.norm(moves, axis=1)
    usual = scores <= np.quantile(scores, 0.9)
    for _ in range(4):
        x, y = inputs[usual], moves[usual]
        slopes = np.linalg.solve(x.T @ x + 1e-2 * np.eye(x.shape[1]), x.T @ y)
        residuals = moves - inputs @ slopes
        covariance = residuals[usual].T @ residuals[usual] / len(x)
        covariance += np.eye(len(covariance)) * (3e-3 * np.trace(covariance) / len(covariance) + 1e-12)
        whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
        scores = np.linalg.norm(residuals @ whiten, axis=1)
        usual = scores <= 3 * np.quantile(scores, 0.9)
    to_residuals = to_steps - to_inputs @ slopes
    return Dynamics(to_residuals @ whiten, to_residuals / np.sqrt(np.diag(covariance)))


def largest_nearby(scores: Array, reach: int) -> Array:
    """For each row, the largest score within `reach` rows, its own aside."""
    nearby = np.zeros_like(scores)
    for distance in range(1, reach + 1):
        np.fmax(nearby[distance:], scores[:-distance], out=nearby[distance:])
        np.fmax(nearby[:-distance], scores[distance:], out=nearby[:-distance])
    return nearby

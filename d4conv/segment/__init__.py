"""From a frame and a recipe to a plan: which rows, which episodes, and why."""

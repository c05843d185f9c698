"""The default learner. ``docs/default-learner.md`` tells how its parts fit together."""

from sparsestream.learners.default.rows import suspect_cells

__all__ = ["suspect_cells"]

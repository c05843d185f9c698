"""Exponential weights over any learners, and the guard that is built from them."""

from sparsestream.learners.mixture.estimator import Mixture, prior_weights

__all__ = ["Mixture", "prior_weights"]

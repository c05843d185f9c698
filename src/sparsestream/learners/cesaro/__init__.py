"""Online to batch: the mean of the forecast rules that a learner passed through."""

from sparsestream.learners.cesaro.estimator import CesaroAverage

__all__ = ["CesaroAverage"]

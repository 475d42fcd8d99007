"""Drawing sizes from a spec, without Hypothesis and without a solver call for each draw."""

from shapesmt.sampling.prediction import Prediction
from shapesmt.sampling.sampler import KINDS, Kind, NoSizes, Sampler

__all__ = ["KINDS", "Kind", "NoSizes", "Prediction", "Sampler"]

"""Choices that command-line options offer. They stand apart, so that `--help` need not load pydantic."""

from typing import Literal

Method = Literal["adaptive", "bayes", "bayes-static", "species"]
FeatureSet = Literal["robust", "flbp", "flbpbcm", "k-flbpcm"]
Kernel = Literal["rbf", "poly"]

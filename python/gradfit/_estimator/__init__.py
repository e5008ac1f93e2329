"""The bases of `Regressor`: scikit-learn's protocol, and the learned attributes."""

from gradfit._estimator.learned import Learned
from gradfit._estimator.protocol import defaults_of

__all__ = ["Learned", "defaults_of"]

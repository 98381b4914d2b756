import numpy as np
import pytest

from neuroslot_carracing.dqn import first_weights, prepare_process
from neuroslot_carracing.recipes import Recipe

prepare_process(most_threads=1)


@pytest.fixture
def untrained():
    """Makes a policy file with random weights, by a recipe's settings."""

    def make(seed=0, **settings):
        design = Recipe(**settings).design
        return design.file(first_weights(design, np.random.default_rng(seed)), "untrained")

    return make

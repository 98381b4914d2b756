import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from neuroslot_cli.bench.nfq_torch import TorchNetwork
from neuroslot_learner.nfq import rprop
from neuroslot_learner.nfq.network import QNetwork

PAPER = (5, 10, 10, 1)
RAGGED = (7, 32, 13, 3, 1)


def task(sizes, count, within=0.5):
    rng = np.random.default_rng(count)
    inputs = rng.standard_normal((sizes[0], count), np.float32)
    targets = 0.5 + 0.4 * np.sin(2 * inputs[0] + inputs[1])
    return QNetwork(sizes, rng.uniform(-within, within, rprop.weight_count(sizes)).astype(np.float32)), inputs, targets


def fit(network, inputs, targets, epochs, threads=1):
    return rprop.fit(network.sizes, network.weights, rprop.pack(inputs), targets, epochs, threads)


def torch_fit(network, inputs, targets, epochs):
    torch.set_num_threads(1)
    peer = TorchNetwork(network, feature_major=False)
    error = peer.fit(torch.from_numpy(inputs), torch.from_numpy(targets), epochs)
    return torch.cat([torch.column_stack(layer).flatten() for layer in peer.layers]).detach().numpy(), error


@pytest.mark.parametrize("sizes", [PAPER, RAGGED])
@pytest.mark.parametrize("within", [0.5, 3.0, 1e4])
def test_outputs_are_torchs_even_when_saturated(sizes, within):
    network, inputs, _ = task(sizes, 300, within)
    expected = TorchNetwork(network, feature_major=True)(torch.from_numpy(inputs)).detach().numpy()
    assert rprop.predict(sizes, network.weights, rprop.pack(inputs))[:300] == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize("sizes", [PAPER, RAGGED])
@pytest.mark.parametrize("count", [1, 127, 128, 129, 9000])
def test_every_weight_takes_the_steps_of_torch_autograd_and_rprop(sizes, count):
    network, inputs, targets = task(sizes, count, within=1.0)
    assert fit(network, inputs, targets, 5) == pytest.approx(torch_fit(network, inputs, targets, 5)[0], abs=1e-6)


def test_a_whole_fit_gets_as_far_as_torchs():
    network, inputs, targets = task(PAPER, 2000)
    outputs = rprop.predict(PAPER, fit(network, inputs, targets, 300), rprop.pack(inputs))[:2000]
    error = np.square(outputs - targets).mean()
    assert error < targets.var() / 20
    assert error < 2 * torch_fit(network, inputs, targets, 300)[1]


def test_any_number_of_threads_gives_the_same_bits():
    network, inputs, targets = task(PAPER, 20_000)
    alone = fit(network, inputs, targets, 60)
    for threads in (2, 3, 64):
        assert fit(network, inputs, targets, 60, threads).tobytes() == alone.tobytes()


def test_a_fitted_network_takes_raw_inputs_of_any_scale():
    network, inputs, targets = task(PAPER, 2000)
    inputs = inputs * np.float32([[0.01], [50], [0], [1], [1]]) + np.float32([[0.2], [-300], [1], [0], [0]])
    fitted, error = network.fitted(inputs, targets, 300, threads=1)
    outputs = rprop.predict(PAPER, fitted.weights, rprop.pack(inputs))[:2000]
    assert np.square(outputs - targets).mean() == pytest.approx(error, rel=0.01)
    assert error < targets.var() / 20


@pytest.mark.long
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="these are x86 processors")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx,+avx2,+fma"), ("generic", "")])
def test_narrower_vectors_agree_with_torch_too(tmp_path, name, features):
    processor = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        "torch",
        "-m",
        "not long",
    ]
    run = subprocess.run(command, env=os.environ | processor, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout

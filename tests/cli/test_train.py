import csv
import json

import gymnasium as gym

import neuroslot
from neuroslot.environment import DEFAULT_ENV
from support.stack import neuroslot as run


def test_train_writes_a_policy_that_beats_constant_throttle_in_evaluate_and_through_load_policy(tmp_path):
    trained = run("train", "--minutes", 1.5, "--seed", 3, "--out", tmp_path)
    assert trained.returncode == 0, trained.stderr
    assert "data:image/png" in (tmp_path / "report.html").read_text()
    with (tmp_path / "steps.csv").open() as file:
        assert 1350 <= len(list(csv.DictReader(file))) <= 1360

    result = json.loads(run("evaluate", tmp_path / "policy.safetensors", "--laps", 10, "--json").stdout)
    assert result["laps"] == 10
    assert result["mean_lap_s"] < 5.0

    actor, env = neuroslot.load_policy(tmp_path / "policy.safetensors"), gym.make(DEFAULT_ENV)
    observation, _ = env.reset(seed=5)
    actor.reset()
    laps = 0.0
    for _ in range(300):
        observation, reward, *_ = env.step(actor.act(observation))
        laps += reward
    assert laps > 20 / 5.0 - 0.2


def test_a_file_that_is_no_policy_gets_one_line(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    result = run("evaluate", tmp_path / "notes.txt")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "not a whole .safetensors file" in result.stderr

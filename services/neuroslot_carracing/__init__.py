"""CarRacing from pixels. `gymnasium.make("neuroslot_carracing:CarRacingNoGrass-v0")` is the article's environment."""

from pathlib import Path

import gymnasium

SHIPPED_POLICY = Path(__file__).with_name("policy.safetensors")

gymnasium.register("CarRacingNoGrass-v0", "neuroslot_carracing.no_grass:NoGrassCarRacing", max_episode_steps=1000)

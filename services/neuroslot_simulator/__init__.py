"""A simulated track, car, camera and box. Importing it registers the Gymnasium environments."""

import gymnasium

gymnasium.register("SlotCar-v0", "neuroslot_simulator.env:SlotCarEnv")
gymnasium.register("MagnetCar-v0", "neuroslot_simulator.env:SlotCarEnv", kwargs={"magnet": True})

"""Recipes: named sets of settings. Any setting can be given beside any recipe, and then wins."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from neuroslot.policies.carracing import Design, NetworkName, PictureName
from neuroslot.policies.file import PolicyError
from neuroslot.settings import Settings, flag_name

NO_GRASS_POINTS = 100.0
ACTIONS = {
    "four": ((-0.4, 0.0, 0.0), (0.4, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 0.5)),
    "grid": tuple(
        (steering, gas, brake)
        for steering in (-0.4, -0.1, 0.0, 0.1, 0.4)
        for gas, brake in ((1.0, 0.0), (0.0, 0.0), (0.0, 0.5))
    ),
}

_ARTICLE = {
    "network": "cnn",
    "picture": "equalised",
    "gauges": False,
    "stack": 1,
    "skip": 4,
    "discount": 0.97,
    "actions": "four",
    "reward": "stock",
    "field_penalty": 0.0,
    "grass_penalty": 0.05,
    "edge_penalty": 0.0,
    "off_road": "drive-on",
    "exploration": "decay",
    "random_episodes": 500,
    "double": False,
    "returns": 1,
    "gap": 0.0,
    "mirror": False,
    "nps": 0.0,
    "learning_rate": 5e-4,
    "batch": 64,
    "replay_ratio": 4.0,
    "replay": 100_000,
    "validation_tracks": 32,
}
_RESNET = _ARTICLE | {"network": "resnet18", "batch": 32, "validation_tracks": 4}
_BASELINE = {
    "network": "nature",
    "picture": "grey",
    "skip": 4,
    "discount": 0.97,
    "gauges": False,
    "reward": "stock",
    "field_penalty": 100.0,
    "edge_penalty": 0.0,
    "off_road": "drive-on",
    "replay": 100_000,
    "validation_tracks": 32,
}
RECIPES: dict[str, dict[str, Any]] = {
    "default": {},
    "convolutional": {
        "network": "compact",
        "picture": "road",
        "learning_rate": 5e-4,
        "batch": 128,
        "replay_ratio": 4.0,
    },
    "article": _ARTICLE,
    "article-fluctuation": _ARTICLE | {"exploration": "fluctuate"},
    "article-resnet": _RESNET,
    "article-resnet-unfrozen": _RESNET | {"frozen": False, "learning_rate": 1e-4},
    "article-no-grass": _ARTICLE | {"off_road": "end", "off_road_penalty": NO_GRASS_POINTS},
    "double-dqn": _ARTICLE | {"double": True},
    "sb3-dqn": _BASELINE | {"learner": "sb3-dqn"},
    "sb3-ppo": _BASELINE | {"learner": "sb3-ppo"},
}
OWN_LEARNER_ONLY = (
    *("frozen", "exploration", "epsilon", "random_episodes", "double", "returns", "gap", "mirror", "nps"),
    *("learning_rate", "batch", "replay_ratio"),
)


class Recipe(Settings):
    recipe: str = "default"
    """default, convolutional, article, article-fluctuation, article-resnet, article-resnet-unfrozen,
    article-no-grass, double-dqn, sb3-dqn or sb3-ppo. The defaults shown below are those of `default`."""
    learner: Literal["dqn", "sb3-dqn", "sb3-ppo"] = "dqn"
    """Our DQN, or one of Stable-Baselines3's."""
    network: NetworkName = "dense"
    """`dense` has no convolutions and `compact` two small ones; `cnn` is the article's;
    `resnet18` starts from ImageNet's weights, which it downloads."""
    frozen: bool = True
    """Leave ResNet18's pretrained layers as they are."""
    picture: PictureName = "rays"
    """Distances to the road's edges, a 28x32 map of it, or
    the article's 84x84 crop in grey, with or without its histogram equalisation."""
    gauges: bool = True
    """Read the dashboard's bars from its pixels."""
    stack: int = Field(2, ge=1, le=4)
    """How many decisions' pictures the network sees."""
    skip: int = Field(3, ge=1, le=16)
    """Frames for which an action is held."""
    actions: Literal["grid", "four"] = "grid"
    """Each of five steering angles with gas, coasting or brake; or just left, right, gas and brake."""

    reward: Literal["progress", "stock"] = "progress"
    """Distance along the road, or CarRacing's own."""
    field_penalty: float = Field(0.0, ge=0, le=1000)
    """Points for leaving the field, which CarRacing makes 100."""
    grass_penalty: float = Field(0.0, ge=0, le=1000)
    """Points for each frame on grass."""
    edge_penalty: float = Field(0.25, ge=0, le=1000)
    """Points for each frame, times the square of the metres by which the car overhangs the road's edge."""
    off_road_penalty: float = Field(0.0, ge=0, le=1000)
    """Points for the last wheel leaving the road."""
    off_road: Literal["cut", "drive-on", "end"] = "cut"
    """When the last wheel leaves the road: expect no more reward, do nothing, or end the episode."""

    exploration: Literal["linear", "decay", "fluctuate"] = "linear"
    """How ε falls: with decisions, by a factor each episode, or only while scores improve."""
    epsilon: float = Field(1.0, ge=0, le=2)
    """Where ε starts. The article also tries 1.5."""
    random_episodes: int = Field(0, ge=0)
    """Episodes of random actions before learning begins."""

    double: bool = True
    """Double DQN."""
    discount: float = Field(0.975, gt=0, lt=1)
    """For each decision."""
    returns: int = Field(4, ge=1, le=20)
    """Decisions whose rewards are summed before bootstrapping."""
    gap: float = Field(0.7, ge=0, lt=1)
    """Advantage learning: how much further to lower the values of actions that are not the best."""
    mirror: bool = True
    """Swap left and right in half of the samples."""
    nps: float = Field(0.03, ge=0, le=1)
    """Neuralgic Pattern Selection: the share of each batch that is drawn from just before the car left the road."""
    learning_rate: float = Field(1e-3, gt=0, le=0.1)
    """At the start. It falls linearly over the run."""
    batch: int = Field(256, ge=2, le=8192)
    """Samples in an update."""
    replay_ratio: float = Field(8.0, ge=0.25, le=64)
    """Samples learnt from for each new decision."""
    replay: int = Field(500_000, ge=10_000, le=10_000_000)
    """Decisions that are kept."""
    validation_tracks: int = Field(400, ge=1, le=10_000)
    """Tracks of the fast simulator on which each checkpoint is tried."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in_from_the_recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        if (name := given.get("recipe", "default")) not in RECIPES:
            raise ValueError(f"there is no recipe {name!r}; choose from {', '.join(RECIPES)}")
        return RECIPES[name] | given

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.learner != "dqn":
            if self.network != "nature" or self.gauges or self.off_road == "cut":
                raise ValueError(
                    "Stable-Baselines3 runs with its own network on a grey picture, without gauges or --off-road cut;"
                    f" start from --recipe {self.learner}"
                )
            for name in OWN_LEARNER_ONLY:
                if getattr(self, name) != Recipe.model_fields[name].default:
                    raise ValueError(f"{flag_name(name)} does not apply to Stable-Baselines3; leave it out")
        try:
            self.design.shapes()
        except PolicyError as error:
            raise ValueError(str(error)) from error
        return self

    @property
    def design(self) -> Design:
        shared = {name: getattr(self, name) for name in Design.model_fields}
        return Design.model_validate(shared | {"actions": ACTIONS[self.actions]})

"""The paper's alternating mode: drive greedily, add the episode, fit on everything.

An episode is a candidate's trial, which ends in a crash, a stall or a verdict on its laps. The pocket that keeps the
best policy is the roster's champion.
"""

from __future__ import annotations

import itertools

import numpy as np

from neuroslot.lane import LaneMap
from neuroslot.learning import News, Policies
from neuroslot.policies.nfq import KIND, Patchwork, feature_names
from neuroslot.records import TRANSITION, Floats
from neuroslot_learner.nfq.iteration import Selection, iterations
from neuroslot_learner.nfq.network import QNetwork, policy_file
from neuroslot_learner.nfq.patterns import make_patterns
from neuroslot_learner.nfq.settings import NfqSettings

MOST_TRANSITIONS = 1_000_000
"""The newest 18 hours of driving, which take two seconds an iteration."""
CATCH_UP_ITERATIONS = 20


class AlternatingNfq:
    def __init__(self, lane: LaneMap, settings: NfqSettings, rng: np.random.Generator) -> None:
        self._track_id, self._settings, self._rng = lane.track_id, settings, rng
        self._network = QNetwork.random(settings, rng)
        self._batches = [np.empty(0, TRANSITION)]
        self._has_submitted = False
        self._iteration = 0

    def learn(self, news: News, policies: Policies) -> dict[str, float] | None:
        if len(news.transitions):
            self._batches.append(news.transitions)
        if self._has_submitted and (news.roster.candidates or news.roster.pinned is not None):
            return None

        self._batches = [np.concatenate(self._batches)[-MOST_TRANSITIONS:]]
        patterns = make_patterns(self._batches[0], self._settings)
        losses: dict[str, float] = {}
        if len(patterns):
            fits = iterations(self._network, patterns, self._settings, self._rng)
            for fit in itertools.islice(fits, self._iterations_due()):
                self._network, losses["q"] = fit
                self._iteration += 1

        networks = Patchwork.of(self._network.layers)
        origin = f"NFQ iteration {self._iteration} on {len(patterns)} transitions, sampling {self._settings.sampling}"
        if self._settings.online_nps:
            bins = self._settings.nps_bins
            density = (
                Selection(patterns, self._settings).density(self._network) if len(patterns) else np.ones((1, bins))
            )
            networks = self._on_one_stretch(networks, density.sum(axis=0), news.roster.champion, policies)
            origin += ", on one stretch"
        policies.submit(policy_file(networks, self._settings, self._track_id, origin))
        self._has_submitted = True
        return losses

    def _iterations_due(self) -> int:
        """One for each episode. After a restart the values are gone, and take several to come back."""
        if self._has_submitted:
            return 1
        episodes = len(np.unique(self._batches[0]["episode"]))
        return min(episodes, CATCH_UP_ITERATIONS)

    def _on_one_stretch(self, new: Patchwork, density: Floats, champion: int | None, policies: Policies) -> Patchwork:
        """Online NPS: the new network drives around a bin that is drawn by the density, and a safe policy elsewhere.

        The safe policy is the champion. Until there is one of this shape, the slowest action tries to become it.
        """
        settings = self._settings
        file = None if champion is None else policies.fetch(champion)
        if file is None:
            return new.unused()
        safe = new.unused()
        alike = KIND, feature_names(settings.state, settings.history), settings.actions
        if (file.info.kind, file.info.features, file.info.actions) == alike:
            pocket = Patchwork.read(file)
            if [layer.shape[1:] for layer in pocket.layers] == [layer.shape[1:] for layer in new.layers]:
                safe = pocket
        centre = self._rng.choice(len(density), p=density / density.sum())
        stretch = np.zeros(len(density), bool)
        stretch[np.arange(centre - settings.nps_window, centre + settings.nps_window + 1) % len(density)] = True
        return safe.patched(new, stretch)

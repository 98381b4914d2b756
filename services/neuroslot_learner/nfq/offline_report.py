"""The report of one offline run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from neuroslot.lane import LaneMap
from neuroslot.records import Transitions
from neuroslot.report import Report, new_axes
from neuroslot_learner.nfq.figures import density_on_lane
from neuroslot_learner.nfq.iteration import Iteration
from neuroslot_learner.nfq.offline import Screening, fastest
from neuroslot_learner.nfq.settings import NfqSettings


def summary(transitions: Transitions, iterations: int, screenings: Mapping[int, Screening]) -> str:
    learnt = f"{iterations} iterations on {len(transitions)} transitions with {transitions['crashed'].sum()} crashes."
    if not screenings:
        return f"{learnt} The last policy is saved unscreened, and may crash: screen with --env ID or --screen track."
    clean = sum(screening.lap_s is not None for screening in screenings.values())
    screened = f"{learnt} {clean} of {len(screenings)} screened policies lapped cleanly"
    if (best := fastest(screenings)) is None:
        return f"{screened}, so the last is saved unproven: try more --candidates, or --sampling nps-neg."
    return f"{screened}; the fastest, from iteration {best}, in {screenings[best].lap_s:.2f} s."


def offline_report(
    transitions: Transitions,
    lane: LaneMap | None,
    settings: NfqSettings,
    fits: Sequence[Iteration],
    screenings: Mapping[int, Screening],
) -> Report:
    report = Report("Offline NFQ")
    report.paragraph(summary(transitions, len(fits), screenings))
    if screenings:
        rows = ((number, f"{lap_s:.3f} s" if lap_s else "–", detail) for number, (lap_s, detail) in screenings.items())
        report.table(("Iteration", "Mean lap", "Trial"), rows)
    figure, axes = new_axes(height=3.0)
    axes.plot(range(1, len(fits) + 1), [fit.error for fit in fits], ".-")
    axes.set(xlabel="iteration", ylabel="mean squared error", ylim=(0, None))
    report.figure(figure, "How well each iteration's network fits its targets.")
    report.figure(density_on_lane(lane, transitions, settings), "The NPS density of the data. Crosses are crashes.")
    report.heading("Settings")
    report.table(("Setting", "Value"), settings.model_dump(mode="json", include=set(NfqSettings.model_fields)).items())
    return report

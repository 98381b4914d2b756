from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from neuroslot.errors import NeuroslotError
from neuroslot_cli.progress import progress_bar

T = TypeVar("T")


def command(
    video: Annotated[Path, typer.Argument(help="A film of the whole track from a fixed camera.")],
    out: Annotated[Path, typer.Option(help="The folder for states.csv, laps.csv and track.png.")],
    start_line: Annotated[
        str | None, typer.Option(metavar="X,Y", help="Time laps at this pixel, not where the car first stood.")
    ] = None,
    annotate: Annotated[bool, typer.Option("--annotate", help="Also write annotated.mp4.")] = False,
) -> None:
    from neuroslot_vision.offline.video import Video, write_video

    film = Video(video)
    line_px = None if start_line is None else _pixel(start_line, film.width_px, film.height_px)
    if out.exists() and not out.is_dir():
        raise NeuroslotError(f"--out {out} is a file; name a folder")
    annotated_path = out / "annotated.mp4"
    if annotate and annotated_path.exists() and annotated_path.samefile(video):
        raise NeuroslotError(f"--annotate would overwrite {video}; choose another folder with --out")

    from neuroslot_vision.offline import replay, results

    with closing(_shown("mapping", film, film.frames)) as frames:
        track = replay.map_film(frames, str(video), line_px)
    run = replay.follow_film(_shown("tracking", film, film.frames), track)
    results.write_results(run, out)
    if annotate:
        pictures = results.annotated(_shown("drawing", film, film.frames), run)
        write_video(annotated_path, pictures, film.frames_per_s, (film.width_px, film.height_px))

    if len(run.states) < 0.98 * film.frames - 2:
        typer.echo(
            f"note: only {len(run.states)} of the {film.frames} frames that {video} lists could be read", err=True
        )
    laps_s = run.lap_times_s()
    pace = f", best {min(laps_s):.3f} s" if laps_s else ""
    typer.echo(f"frames: {len(run.states)}; laps: {len(laps_s)}{pace}; crashes: {len(run.crashes)}; results in {out}")


def _pixel(text: str, width_px: int, height_px: int) -> complex:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        raise NeuroslotError(f"--start-line {text!r} will not do: give a pixel as X,Y, such as 400,80") from None
    if not (0 <= x <= width_px and 0 <= y <= height_px):
        raise NeuroslotError(
            f"--start-line {text} is outside the {width_px}x{height_px} picture; give a pixel on the lane"
        )
    return complex(x, y)


def _shown(title: str, items: Iterable[T], total: int) -> Generator[T, None, None]:
    with progress_bar(title, total or None) as show, suppress(GeneratorExit):  # Mapping is done before the film is.
        for done, item in enumerate(items):
            show(done, "")
            yield item

"""The paper's experiments, for docs/faithfulness.md. Each goes on where it stopped."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import click
from cases import table
from experiments import SEARCHES, WAYS, Case, Figures, Protocol

from vxcode_onnx.metrics.intervals import estimate
from vxcode_onnx.settings import MODES

Measured = Mapping[Case, Figures]
_FITS = (0.8, 0.5)  # IoU with the ground truth: the paper's, and that of any true positive


@click.group(help=__doc__)
def main() -> None:
    pass


def experiment(ways: str) -> Callable[[Callable[[Protocol, list[str]], str]], click.Command]:
    def command(make_tables: Callable[[Protocol, list[str]], str]) -> click.Command:
        @main.command(
            make_tables.__name__, help=make_tables.__doc__, context_settings={"show_default": True}
        )
        @click.option("--model", default="detr", help="detr, yolox-nano, or an ONNX file.")
        @click.option("--detections", default=1000)
        @click.option("--size", type=int, help="By default, the model's own.")
        @click.option("--device", default="cpu")
        @click.option("--grid", type=int, help="By default, by the box.")
        @click.option("--ways", default=ways, help=f"Some of {', '.join(WAYS)}.")
        @click.option("--drise-images", type=int, help="Run D-RISE in so many images only.")
        def run(ways: str, **protocol: Any) -> None:
            if unknown := set(ways.split(",")) - set(WAYS):
                raise click.UsageError(f"there is no way {unknown.pop()!r}")
            print(make_tables(Protocol(**protocol), ways.split(",")))

        return run

    return command


@experiment("fast,r1,r2,r3,drise")
def table1(protocol: Protocol, ways: list[str]) -> str:
    """Insertion and deletion."""
    return _areas(protocol, ways, "box-class")


@experiment("r2-neither,r2-top-l,r2-restricted,r2")
def table2(protocol: Protocol, ways: list[str]) -> str:
    """Top-L selection and step restriction."""
    return _areas(protocol, ways, "box-class")


@experiment("fast,r1,drise")
def table4(protocol: Protocol, ways: list[str]) -> str:
    """The box alone."""
    return _areas(protocol, ways, "box-position")


@experiment("fast,r1,drise")
def table5(protocol: Protocol, ways: list[str]) -> str:
    """The pointing games, on those of Table 1's detections that fit their ground truth."""
    games = {"hit": "Hit", "energy": "Energy", "centre_hit": "Centre"}
    columns = list(itertools.product(games, ("box", "mask")))
    rows = []
    for least, way in itertools.product(_FITS, ways):
        figures = protocol.figures(way)
        close = [case for case in figures if protocol.truth_iou(case) > least]
        for mode in MODES if way in SEARCHES else MODES[:1]:
            cells = [
                _mean({case: figures[case][mode][region][game] for case in close})
                for game, region in columns
            ]
            rows.append([least, f"{way}, {mode}" if way in SEARCHES else way, len(close), *cells])
    header = ["IoU above", "", "n", *(f"{games[game]}, {region}" for game, region in columns)]
    return table(f"Pointing games: {protocol.model}", header, rows)


@experiment("fast,r1,drise")
def table6(protocol: Protocol, ways: list[str]) -> str:
    """The class alone."""
    return _areas(protocol, ways, "class")


@main.command()
@click.option("--detections", default=50, show_default=True)
@click.option("--size", default=96, show_default=True)
@click.option("--device", default="cpu", show_default=True)
def marker(detections: int, size: int, device: str) -> None:
    """Sec. 4.4: a detector that was trained to need a marker outside the box."""
    import biased  # it needs PyTorch

    print(biased.experiment(detections, size, device))


def _areas(protocol: Protocol, ways: list[str], reward: str) -> str:
    measured = {way: protocol.figures(way, reward) for way in ways}
    rows = [_row(way, figures) for way, figures in measured.items()]
    for way in (way for way in ways if "drise" in ways and way in SEARCHES):
        shared = {case: measured[way][case] for case in measured["drise"]}
        if len(shared) < len(measured[way]):
            rows.append(_row(f"{way}, where D-RISE ran", shared))
        rows.append(_lead(f"{way} minus D-RISE", shared, measured["drise"]))
        if way != "fast":
            continue
        # VX-CODE optimises the curve that it is scored on. D-RISE has one map for both.
        crossed = {case: protocol.on_the_other_curve(way, reward, case) for case in shared}
        for mode, other in (MODES, MODES[::-1]):
            alone = {
                case: one | {other: one[mode] | {"auc": crossed[case][mode]}}
                for case, one in shared.items()
            }
            rows.append([*_row(f"{way}, its {mode} order on both curves", alone)[:-2], "", ""])
    header = ["", "n", "Insertion ↑", "Deletion ↓", "Over-all ↑", "Passes", "Seconds"]
    return table(f"Reward {reward}: {protocol.model}", header, rows)


def _lead(name: str, ours: Measured, theirs: Measured) -> list[object]:
    """Detection by detection, with the time as a share of theirs."""
    differences = {
        case: one | {m: one[m] | {"auc": one[m]["auc"] - theirs[case][m]["auc"]} for m in MODES}
        for case, one in ours.items()
    }
    slow, quick = (sum(one["seconds"] for one in each.values()) for each in (theirs, ours))
    return [*_row(name, differences)[:-2], "", f"1/{slow / quick:.1f}"]


def _row(name: str, figures: Measured) -> list[object]:
    ins, dele = ({case: one[mode]["auc"] for case, one in figures.items()} for mode in MODES)
    areas = map(_mean, (ins, dele, {case: ins[case] - dele[case] for case in figures}))
    count = max(len(figures), 1)
    passes = sum(one[mode]["passes"] for one in figures.values() for mode in MODES) / count
    seconds = sum(one["seconds"] for one in figures.values()) / count
    return [name, len(figures), *areas, f"{passes:,.0f}", f"{seconds:,.1f}"]


def _mean(values: Mapping[Case, float]) -> str:
    return str(estimate(list(values.values()), [photo for photo, _ in values])) if values else ""


if __name__ == "__main__":
    main()

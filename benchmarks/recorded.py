"""Keep the slowest measurements in the repository, or go on from them on another machine.

They are the exact searches' curves and the figures of the paper's experiments, which take hours.
No benchmark reads them unless they are restored. After a change to a method, measure it afresh.
"""

import json
from pathlib import Path

import click
from cases import OUT, write_json

from vxcode_onnx.files import replace_file

_FILE = Path(__file__).with_suffix(".jsonl")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def save() -> None:
    paths = sorted(path for part in ("exact", "paper") for path in (OUT / part).rglob("*.json"))
    lines = [
        [path.relative_to(OUT).as_posix(), json.loads(path.read_text(), parse_float=_rounded)]
        for path in paths
    ]
    replace_file(
        _FILE, "".join(f"{json.dumps(x, separators=(',', ':'))}\n" for x in lines).encode()
    )


@main.command()
def restore() -> None:
    for name, content in map(json.loads, _FILE.read_text().splitlines()):
        if not (OUT / name).exists():
            write_json(OUT / name, content)


def _rounded(text: str) -> float:
    return round(float(text), 5)


if __name__ == "__main__":
    main()

"""The options of an explanation, checked once for the CLI and the API."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypedDict

from vxcode_onnx.errors import VxcodeError

if TYPE_CHECKING:
    from vxcode_onnx.game.rewards import CustomReward, Overlap

MODES = ("insertion", "deletion")
METHODS = ("vxcode", "drise", "occlusion")
SEARCHES = ("fast", "exact")
REWARDS = ("detection", "box-class", "box-position", "box-proba", "drise", "class")
XPLIQUE_OPERATORS = {
    "object detection": "drise",
    "object detection box position": "box-position",
    "object detection box proba": "box-proba",
    "object detection box class": "box-class",
}
BOX_VS_CLASS = (0.01, 0.5, 0.99)  # the paper's alphas (Sec. C.6)
NOISE_RUNS = 2
PICKS = ("true-positive", "false-positive", "missed")
FILLS = ("black", "blur", "mean")
MAX_GRID = 64
MAX_PASSES = 5_000_000


class ScoringOptions(TypedDict, total=False):
    """The keyword arguments of `score`."""

    reward: "str | CustomReward"
    alpha: float | None
    overlap: "Overlap | None"
    fill: str
    curve_steps: int


class Options(ScoringOptions, total=False):
    """The keyword arguments of `explain`. See docs/usage.md."""

    method: str
    search: str | None
    budget: int | None
    steps: int | None
    r: int
    top_l: int
    gamma: float
    grid: int | None
    reach: float | None
    masks: int
    seed: int


@dataclass(frozen=True)
class Settings:
    method: str = "vxcode"
    search: str | None = None
    budget: int | None = None
    steps: int | None = None
    r: int = 1
    top_l: int = 30
    gamma: float = 0.1
    reward: "str | CustomReward" = "detection"
    alpha: float | None = None
    overlap: "Overlap | None" = None
    grid: int | None = None
    reach: float | None = None
    fill: str = "black"
    masks: int = 5000
    seed: int = 0
    curve_steps: int = 100

    def __post_init__(self) -> None:
        for name, (kind, low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
                noun = "a whole number" if kind is Integral else "a number"
                raise VxcodeError(
                    f"{name.replace('_', '-')} must be {noun} from {low} to {high:,}, got {value!r}"
                )
        check_choice("method", self.method, METHODS)
        for name, method in _ONLY_FOR.items():
            if self.method != method and getattr(self, name) != getattr(Settings, name):
                raise VxcodeError(
                    f"{name.replace('_', '-')} is an option of {method}, not of {self.method}"
                )
        check_choice("search", self.search or "fast", SEARCHES)
        check_choice("fill", self.fill, FILLS)
        if not callable(self.reward):
            check_choice("reward", self.reward, [*REWARDS, *XPLIQUE_OPERATORS])
        if self.r > 1 and self.search == "fast":
            raise VxcodeError(f"r = {self.r} is the exact search's; the fast search has no r")
        if self.top_l < self.r:
            raise VxcodeError(f"top-l must be at least r = {self.r}, got {self.top_l}")
        if self.alpha is not None and self.reward_kind not in ("detection", "box-class"):
            raise VxcodeError("alpha applies to the rewards 'detection' and 'box-class' only")

    @property
    def search_name(self) -> str | None:
        if self.method != "vxcode":
            return None
        return self.search or ("fast" if self.r == 1 else "exact")

    @property
    def reward_kind(self) -> "str | CustomReward":
        if callable(self.reward):
            return self.reward
        return XPLIQUE_OPERATORS.get(self.reward, self.reward)

    def record(self) -> dict[str, Any]:
        """As plain values, for a stored result."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values |= {"search": self.search_name, "reward": self.reward_kind}
        return {name: _plain(value) for name, value in values.items()}


_RANGES: dict[str, tuple[type, int, int]] = {
    "budget": (Integral, 1, MAX_PASSES),
    "steps": (Integral, 1, MAX_GRID**2),
    "r": (Integral, 1, MAX_GRID**2),
    "top_l": (Integral, 1, MAX_GRID**2),
    "grid": (Integral, 2, MAX_GRID),
    "gamma": (Real, 0, 1),
    "alpha": (Real, 0, 1),
    "reach": (Real, 0, 1),
    "masks": (Integral, 10, MAX_PASSES),
    "seed": (Integral, 0, 2**32),
    "curve_steps": (Integral, 2, 10_000),
}
_ONLY_FOR = {
    **dict.fromkeys(["search", "budget", "steps", "r", "top_l", "gamma", "reach"], "vxcode"),
    **dict.fromkeys(["masks", "seed"], "drise"),
}


def modes_for(mode: str) -> Sequence[str]:
    check_choice("mode", mode, (*MODES, "both"))
    return MODES if mode == "both" else (mode,)


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise VxcodeError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def _plain(value: Any) -> Any:
    if callable(value):
        return "custom"
    return value.item() if hasattr(value, "item") else value  # NumPy's scalars

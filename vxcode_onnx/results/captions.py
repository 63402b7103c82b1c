"""An explanation in words, for figures, pages and the terminal."""

from vxcode_onnx.results.explanation import NOT_SEEN, Explanation

_METHODS = {"vxcode": "VX-CODE", "drise": "D-RISE", "occlusion": "Occlusion"}


def shorten(text: str, limit: int = 50) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def question(explanation: Explanation) -> str:
    label, score = shorten(explanation.label), f"({explanation.score:.2f})"
    if explanation.seen is not None:
        return f"Why was this {label} missed {score}?"
    return f"Why {'these' if explanation.together else 'this'} {label} {score}?"


def quality(explanation: Explanation) -> str:
    if explanation.auc is None:
        return f"partial: stopped after {len(explanation.order or ())} cells"
    return f"AUC {explanation.auc:.3f}"


def sighting(explanation: Explanation) -> str:
    """For a missed object."""
    best = max(
        explanation.class_scores or (explanation.curve.class_scores if explanation.curve else [0])
    )
    if explanation.suppressed:
        return "The model does propose it, but that box is suppressed or counts for a neighbour"
    if explanation.seen:
        return f"With part of the image masked, the model sees it: its score rises to {best:.2f}"
    return NOT_SEEN


def subtitle(explanation: Explanation) -> str:
    better = "higher" if explanation.mode == "insertion" else "lower"
    parts = [
        f"{_METHODS.get(explanation.method, explanation.method)} {explanation.mode}",
        explanation.search and f"{explanation.search} search",
        explanation.grid and f"{explanation.grid} × {explanation.grid} grid",
        f"{explanation.passes:,} passes",
        quality(explanation) + ("" if explanation.partial else f" ({better} is better)"),
        explanation.survivors_only and "the reward saw only the model's surviving boxes",
    ]
    return "  ·  ".join(part for part in parts if isinstance(part, str))

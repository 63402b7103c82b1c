"""The one error that users are meant to see."""


class VxcodeError(Exception):
    """Bad input or an unusable set-up. The message is one line and names the cause."""


def one_line(error: BaseException, limit: int = 300) -> str:
    """Another library's message, fit to be quoted in ours."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= limit else text[: limit - 1] + "…"

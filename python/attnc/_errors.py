"""The package's exceptions."""

import re
from pathlib import Path

# The name of each program that a front end writes for one call. Its user has never seen it.
WRITTEN_PROGRAM = Path("attnc-call.mlir")
_PLACE = re.compile(
    rf"(?:\./)?{re.escape(WRITTEN_PROGRAM.name)}:\d+:\d+: (?:error: )?(?:'attn\.\w+' op )?"
)
_TENSORS = {"Q": "query", "K": "key", "V": "value"}


class Error(RuntimeError):
    """A failure of the compiler or the runtime."""


class CompileError(Error):
    """The compiler refused a program. The message is its diagnostic."""


def reword(message: str) -> str:
    """Makes a diagnostic in such a program speak of the call's arguments instead."""
    line = next(filter(_PLACE.search, message.splitlines()), None)
    if line is None:
        return message
    return re.sub(r"\b[QKV]\b", lambda name: _TENSORS[name[0]], _PLACE.sub("attention: ", line))

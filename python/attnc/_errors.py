"""The package's exceptions."""


class Error(RuntimeError):
    """A failure of the compiler or the runtime."""


class CompileError(Error):
    """The compiler refused a program. The message is its diagnostic."""

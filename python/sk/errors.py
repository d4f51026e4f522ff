"""The package's exceptions."""


class Error(RuntimeError):
    """A call, a device or the compiler failed."""


class CompileError(Error):
    """A source file is faulty. The message holds skc's diagnostics."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument has the wrong type, shape, layout or device. Nothing was changed."""

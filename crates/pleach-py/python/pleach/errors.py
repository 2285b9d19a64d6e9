"""The exceptions. Their text is what the command line prints for the same fault."""


class Error(Exception):
    """Any failure of Pleach's, with its cause, and where known a remedy and the origin of the statement at fault."""

    def __init__(self, message: str, remedy: str | None = None, origin: str | None = None, report: str | None = None):
        super().__init__(message, remedy, origin, report)
        self.message, self.remedy, self.origin = message, remedy, origin
        self._report = report or (f"{message}; {remedy}" if remedy else message)

    def __str__(self) -> str:
        return self._report


class KernelError(Error, ValueError):
    """The kernel is refused, whatever its arguments."""


class CallError(Error, ValueError):
    """The arguments of a call are refused, at entry or while the kernel runs."""


class BuildError(Error):
    """The C did not become machine code."""


class UnsupportedError(Error, NotImplementedError):
    """A front end met something that it cannot translate."""


class InternalError(Error):
    """A bug in Pleach."""

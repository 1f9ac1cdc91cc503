"""Errors whose message is written for the user, told apart by what they cost."""


class PickglassError(Exception):
    """Anything pickglass can explain in a sentence."""


class InputError(PickglassError):
    """Bad usage or input: nothing was run."""


class ScanError(PickglassError):
    """One scan cannot be inspected. It becomes an `error` row and the rest go on."""


class RunError(PickglassError):
    """The run broke. What it committed is kept, and the same command resumes it."""


def as_scan_error(error: Exception, work: str) -> str:
    """The error of a scan on which some `work` raised. Whatever went wrong costs that scan alone.

    Raises:
        InputError: if it is one. That is about the model or the run, so every scan would fail.
    """
    if isinstance(error, InputError):
        raise error
    if isinstance(error, ScanError):
        return str(error)
    return f"{work} failed: {type(error).__name__}: {error}"


def cause_of(error: str) -> str:
    """The words before the colon, which a scan's errors of one kind share."""
    return error.partition(":")[0]

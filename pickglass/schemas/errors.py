"""Errors whose message is written for the user, told apart by what they cost."""


class PickglassError(Exception):
    """Anything pickglass can explain in a sentence."""


class InputError(PickglassError):
    """Bad usage or input: nothing was run."""


class ScanError(PickglassError):
    """One scan cannot be inspected. It becomes an `error` row and the rest go on."""


class RunError(PickglassError):
    """The run broke. What it committed is kept, and the same command resumes it."""


def cause_of(error: str) -> str:
    """The words before the colon, which a scan's errors of one kind share."""
    return error.partition(":")[0]

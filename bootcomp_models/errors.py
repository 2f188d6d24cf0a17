"""The errors that a user can put right."""


class BootCompError(Exception):
    """Its message names the cause and the cure, and is shown without a traceback."""


class UnreadableImage(BootCompError):
    """One picture cannot be used. A pipeline stage records this as a rejection and goes on."""


class CannotFit(BootCompError):
    """Even the smallest piece of the work needs more memory than the device has."""


class Stopped(BootCompError):
    """Nothing went wrong: the job was asked to stop."""

    def __init__(self, kept: str = "Finished work is kept") -> None:
        self.kept = kept
        super().__init__(f"Stopped by SIGTERM. {kept}, so running again continues from there.")


class NobodyFound(UnreadableImage):
    def __init__(self) -> None:
        super().__init__("nobody was found in the photo; use one that shows a person clearly")


class SeveralPeople(UnreadableImage):
    def __init__(self, count: int) -> None:
        super().__init__(f"it shows {count} people, and none is clearly the main one; crop it to one of them")


class NonFiniteImage(UnreadableImage):
    """The models overflowed on this one picture."""

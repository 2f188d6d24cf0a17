"""The errors that a user can put right."""


class BootCompError(Exception):
    """Its message names the cause and the cure, and is shown without a traceback."""


class UnreadableImage(BootCompError):
    """One picture cannot be used. A pipeline stage records this as a rejection and goes on."""


class NobodyFound(UnreadableImage):
    def __init__(self) -> None:
        super().__init__("nobody was found in the photo")


class NonFiniteImage(UnreadableImage):
    """The models overflowed on this one picture."""

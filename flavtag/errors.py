"""What flavtag raises and warns."""


class FlavtagError(ValueError):
    """Input that cannot be used. The message names the cause and the cure."""


class MissingExtraError(FlavtagError, ImportError):
    """A feature needs a package that the base install leaves out."""


class FlavtagWarning(UserWarning):
    """The base of flavtag's warnings."""


class DataQualityWarning(FlavtagWarning):
    """Some events were flagged; their `status` says why."""


class TaggerMismatchWarning(FlavtagWarning):
    """A tagger met settings or inputs unlike those that it was trained with."""

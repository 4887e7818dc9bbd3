class Error(Exception):
    """A failure that the plugin declares.

    From `setup`, it is a problem that `check` reports; `about` names the parameter at fault, such as `field`
    or `set.total`, so that `check` can show its line. From a row or a window, it is the reason why that goes
    to `.errors`.
    """

    def __init__(self, message: object, *, about: str | None = None) -> None:
        super().__init__(message)
        self.about = about


class UnknownField(Error):
    """The host words this one itself, and suggests another field."""

    def __init__(self, name: str) -> None:
        super().__init__(f"there is no field `{name}`")
        self.name = name


class Refused(Exception):
    """All that is wrong with a node's setup."""

    def __init__(self, problems: list[Error]) -> None:
        self.problems = problems
        self.messages = [f"{error.about}: {error}" if error.about else str(error) for error in problems]
        super().__init__("; ".join(self.messages))

"""What the databases share: statements from standard input, so that tests need no client."""

import json
from abc import abstractmethod
from collections.abc import Sequence

from failure import Failure
from server import Answer, Server

Rows = list[list[object]]


def parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError as error:
        raise Failure(f"expected JSON: {error}") from error


def statement_in(text: str) -> str:
    if not isinstance(statement := parsed(text), str):
        raise Failure("expected a statement as a JSON string")
    return statement


class Database(Server):
    @abstractmethod
    def run(self, statement: str) -> Rows:
        """Runs one statement with every privilege."""

    def obey(self, command: Sequence[str]) -> Answer:
        match command:
            case ["run", text]:
                return {"rows": self.run(statement_in(text))}
            case _:
                return super().obey(command)

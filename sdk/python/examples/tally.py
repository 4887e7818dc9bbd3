from dataclasses import dataclass

from contextor import Added, Field, Out, Row, RowPlugin, export, migration, param, params


@dataclass
class FirstTotals:
    total: float = 0.0


@dataclass
class Totals:
    total: float = 0.0
    rows: int = 0


@params
class Tally(RowPlugin[Totals]):
    """Each key's running total. Its second version counts the rows too."""

    field: Field[float]
    total: Added[float] = param(default="total")
    rows: Added[int] = param(default="rows")

    def row(self, totals: Totals, row: Row, out: Out) -> None:
        totals.total += row.get(self.field) or 0.0
        totals.rows += 1
        out.set(self.total, totals.total)
        out.set(self.rows, totals.rows)

    @migration
    def from_first(self, old: FirstTotals) -> Totals:
        return Totals(total=old.total)


export(Tally)

from contextor import Field, Out, Role, Setup, Window, WindowPlugin, export, param, params


@params
class Bands(WindowPlugin[None]):
    """Sorts a window's readings into a table of low ones and a table of high ones."""

    OUTPUT_FAMILY = "bands"
    ROLE = Role.FORMATTER

    field: Field[float] = param(default="value")
    limit: float = 0.0

    def setup(self, setup: Setup) -> None:
        tables = [setup.table("low"), setup.table("high")]
        self.bands = [(table, setup.add_to(table, "reading", float)) for table in tables]

    def window(self, _: None, window: Window, out: Out) -> None:
        for row in window.rows:
            if (value := row.get(self.field)) is not None:
                table, reading = self.bands[value > self.limit]
                out.set(reading, value)
                out.push(table, row.time)


export(Bands)

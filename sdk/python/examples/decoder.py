import struct

from contextor import Error, Field, Out, Row, RowPlugin, Setup, export, params

# A version, hundredths of a degree, half per cents of humidity, and millivolts.
FRAME = struct.Struct(">BhBH")


@params
class ClimateFrame(RowPlugin[None]):
    """Decodes a climate sensor's six bytes."""

    # The frame as it came over the air.
    payload: Field[bytes]

    def setup(self, setup: Setup) -> None:
        self.temperature = setup.add("temperature", float)
        self.humidity = setup.add("humidity", float)
        self.battery = setup.add("battery_mv", int)

    def row(self, _: None, row: Row, out: Out) -> None:
        payload = row.get(self.payload) or b""
        if len(payload) != FRAME.size:
            raise Error(f"a frame has {FRAME.size} bytes, not {len(payload)}")
        version, temperature, humidity, battery = FRAME.unpack(payload)
        if version != 1:
            raise Error(f"version {version} is unknown")
        out.set(self.temperature, temperature / 100)
        out.set(self.humidity, humidity / 2)
        out.set(self.battery, battery)


export(ClimateFrame)

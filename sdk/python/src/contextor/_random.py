import math

_MASK = 2**64 - 1


class Random:
    """A key's own random numbers (SplitMix64). They are part of the key's state, so a run repeats exactly."""

    __slots__ = ("_position",)

    def __init__(self, position: int = 0) -> None:
        self._position = position & _MASK

    @staticmethod
    def from_seed(seed: int) -> "Random":
        # Scrambled, or neighbouring seeds would give streams that are related.
        return Random(Random(seed).bits())

    def bits(self) -> int:
        """64 random bits."""
        bits = self._position = (self._position + 0x9E37_79B9_7F4A_7C15) & _MASK
        bits = (bits ^ bits >> 30) * 0xBF58_476D_1CE4_E5B9 & _MASK
        bits = (bits ^ bits >> 27) * 0x94D0_49BB_1331_11EB & _MASK
        return bits ^ bits >> 31

    def fraction(self) -> float:
        """Uniform in `[0, 1)`."""
        return (self.bits() >> 11) / 2**53

    def below(self, bound: int) -> int:
        """Uniform in `range(bound)`, with a bias below `bound / 2**64`."""
        return self.bits() * bound >> 64

    def normal(self, mean: float = 0.0, sigma: float = 1.0) -> float:
        radius = math.sqrt(-2 * math.log(1 - self.fraction()))
        return mean + sigma * radius * math.cos(math.tau * self.fraction())

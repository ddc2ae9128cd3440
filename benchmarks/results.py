"""What a run has measured, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .cases import Case

ATTNC, PYTORCH, CUDNN, FLASH, FA3 = "attnc", "PyTorch", "cuDNN", "flash", "FA3"
EFFICIENT, FLEX = "efficient", "Flex"
COPY, FMA_PEAK = "copy", "FMA peak"
PEERS = (PYTORCH, CUDNN, FLASH, EFFICIENT, FA3, FLEX)
CONTENDERS = (ATTNC, *PEERS)
CEILINGS = (COPY, FMA_PEAK)


def name_rivals(names: Sequence[str]) -> str:
    if names == PEERS:
        return "the fastest peer"
    return names[0] if len(names) == 1 else f"the faster of {' and '.join(names)}"


@dataclass(frozen=True)
class Timing:
    """The seconds that one call takes."""

    median: float
    fastest: float
    slowest: float
    calls: int


@dataclass(frozen=True)
class Absence:
    """Why a contender was not timed."""

    kind: str
    reason: str


@dataclass
class Measurement:
    case: Case
    timings: dict[str, Timing] = field(default_factory=dict)
    # FLOPs or bytes a second, of contenders and ceilings.
    rates: dict[str, float] = field(default_factory=dict)
    absences: dict[str, Absence] = field(default_factory=dict)
    # attnc's arguments, results and workspace.
    peak_bytes: int | None = None

    def compare(self, others: Sequence[str]) -> float | None:
        """Returns attnc's speed over that of the fastest of the others, if both have one."""
        rates = [self.rates[name] for name in others if name in self.rates]
        return self.rates[ATTNC] / max(rates) if rates and ATTNC in self.rates else None


@dataclass
class Report:
    on_cpu: bool
    # The device, the commit and the versions.
    setting: dict[str, str]
    method: dict[str, str]
    # The whole grid, of which a run may measure a part.
    grid: Sequence[Case]
    measurements: list[Measurement] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"attnc {self.setting['commit']} on {self.setting['device']}"

    @property
    def baselines(self) -> tuple[str, ...]:
        """The peers that the targets name."""
        return (PYTORCH,) if self.on_cpu else (CUDNN, FLASH)

    def get_unit(self, case: Case) -> tuple[str, float]:
        if case.decodes:
            return "GB/s", 1e9
        return ("GFLOP/s", 1e9) if self.on_cpu else ("TFLOP/s", 1e12)

"""Event data once read, and what every command says of it."""

from dataclasses import dataclass, field

from foregraph.arrays import Ints
from foregraph.events.data.histories import Histories
from foregraph.events.data.timescale import Timescale
from foregraph.run import RunRecord, log
from foregraph.tables.table import Table
from foregraph.wording import counted

NO_FOLLOW_UP = (
    "No follow-up was given for the fit, so each sequence ran from its first event to its last. "
    "That overstates how often events come, so the model gives no risk within a window. For one, "
    "fit again with --subjects (sequence,end) or with one --end for all."
)


@dataclass(frozen=True)
class Source:
    """Histories, with what is needed to write results in the terms of their table."""

    histories: Histories
    table: Table
    subjects: Table | None
    timescale: Timescale
    checksums: dict[str, str]
    standing_row: Ints  # for each row of the table, itself or the one that it repeats
    notes: list[str] = field(default_factory=list)  # what the user should hear of the tables

    def warn(self) -> None:
        for note in self.notes:
            log.warning(note)

    def record(self, run: RunRecord, **settings: object) -> None:
        """Note a run's inputs and settings."""
        histories = self.histories
        run.inputs |= self.checksums
        run.settings |= settings | {
            "covariates": list(histories.covariates),
            "reference": histories.reference,
            "terminal": list(histories.terminal),
            "once": list(histories.once),
            "outcomes": list(histories.outcomes),
            "marks": list(histories.marks),
            "time_unit": self.timescale.unit,
        }
        run.summary |= {"sequences": len(histories), "events": int(histories.scored.sum())}

    @property
    def counted(self) -> str:
        """The line that opens a summary."""
        histories = self.histories
        scored, kinds = int(histories.scored.sum()), len(histories.types)
        earlier = len(histories.events.time) - scored
        exposure = self.timescale.length(histories.exposure)
        return (
            f"{counted(len(histories), 'sequence')}, {scored:,} events of "
            f"{counted(kinds, 'type')} in {exposure} at risk"
            + (f", and {earlier:,} more as history." if earlier else ".")
        )

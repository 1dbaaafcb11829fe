"""What a user may have to say about a table before it can be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from foregraph.errors import InputError, check_choice


@dataclass(frozen=True)
class TableOptions:
    """Settles what a file leaves ambiguous.

    Attributes:
        columns: foregraph's name for a column: the name it has in the file.
        date_order: "dmy" or "mdy", for dates such as 03/04/2020.
        decimal: "." or ",", for numbers such as 1,234.
        encoding: that of text files, such as "utf-8", "windows-1250" or "shift-jis".
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.date_order is not None:
            check_choice("date order", self.date_order, ["dmy", "mdy"])
        if self.decimal is not None:
            check_choice("decimal mark", self.decimal, [".", ","])
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError) as error:
            raise InputError(
                "The encoding must be a name such as utf-8, windows-1252, mac-roman or shift-jis; "
                f"got {self.encoding!r}."
            ) from error

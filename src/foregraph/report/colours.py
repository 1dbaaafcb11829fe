"""The charts' colours."""

ACCENT, MUTED, GRID = "#0b5cad", "#8a94a0", "#e8ebef"
# Told apart by people with the common kinds of colour blindness; the model comes first.
PALETTE = [ACCENT, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", MUTED, "#332288",
           "#999933", "#882255", "#44aa99", "#222222"]  # fmt: skip

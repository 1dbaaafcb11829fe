"""The event models, by name."""

from typing import TYPE_CHECKING

from foregraph.learn.model import Registry

if TYPE_CHECKING:
    from foregraph.events.models.base import EventModel

DEFAULT_MODEL = "auto"
MODELS: "Registry[EventModel]" = Registry(
    "events",
    {
        "auto": "auto:Auto",
        "jump-hawkes": "neural.jump_hawkes:JumpHawkes",
        "njsde": "neural.njsde:NeuralJumpSDE",
        "rnn": "neural.rnn:RNN",
        "poisson": "classical.log_linear:Poisson",
        "hawkes": "classical.hawkes:Hawkes",
        "power-law": "classical.power_law:PowerLaw",
        "self-correcting": "classical.log_linear:SelfCorrecting",
        "andersen-gill": "classical.andersen_gill:AndersenGill",
    },
)

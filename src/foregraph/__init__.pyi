from . import corpus as corpus
from . import events as events
from . import links as links
from . import nodes as nodes
from .errors import FitError as FitError
from .errors import ForegraphError as ForegraphError
from .errors import InputError as InputError
from .learn.checkpointing import checkpoints as checkpoints
from .loading import load as load
from .parallel import cluster as cluster
from .tables.options import TableOptions as TableOptions

__version__: str

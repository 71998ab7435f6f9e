from . import datasets as datasets
from . import metrics as metrics
from . import pl as pl
from . import pp as pp
from . import tl as tl
from ._factorize import Factorization as Factorization
from ._factorize import factorize as factorize
from ._read_markers import read_markers as read_markers

from . import metrics as metrics
from . import pl as pl
from . import pp as pp
from . import tl as tl
from ._factorize import Factorization as Factorization
from ._factorize import factorize as factorize

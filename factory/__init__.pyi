from .answers.results import results as results
from .answers.screening import screen as screen
from .catalog.comparing import compare as compare
from .catalog.mending.removing import remove as remove
from .catalog.querying import query as query
from .catalog.querying import read_catalog as read_catalog
from .catalog.querying import status as status
from .errors import BadInput as BadInput
from .errors import Damaged as Damaged
from .errors import StoreUnavailable as StoreUnavailable
from .errors import SynthesisFailed as SynthesisFailed
from .execution.direct.checking import check as check
from .execution.direct.one_stimulus import synthesize as synthesize
from .execution.direct.trying import try_out as try_out
from .execution.plan.planning import plan as plan
from .execution.running import run as run
from .inputs.manifest.starter import init as init
from .report.page import report as report
from .sets.folder.statistics import statistics as statistics
from .sets.folder.verifying import verify as verify
from .sets.picking import pick as pick
from .trials.tasks.abx import abx_trials as abx_trials
from .trials.tasks.naming import naming_trials as naming_trials
from .trials.tasks.oddity import oddity_trials as oddity_trials

__version__: str

"""Guards: tests that every normal row passes and that no box can make, as they relate columns or look something up.

Like the envelope, each must hold whichever rule allows the row.
"""

from typing import get_args

from ringfence.rules.guards.calendar import Calendar
from ringfence.rules.guards.entities import FirstUse, OwnLimit, Repeats
from ringfence.rules.guards.relations import Relation

Guard = Relation | Calendar | Repeats | FirstUse | OwnLimit


def precedence(guard: Guard) -> int:
    """Where a row breaks several, the reason is that of the kind that comes first in `Guard`."""
    return get_args(Guard).index(type(guard))

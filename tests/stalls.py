"""For tests on the wall clock, which share their computer."""

import functools
import warnings

TRIES = 3


def repeatable(test):
    """For a test that a stall rightly spoils, as by ending a routine. It must be able to start from where it failed."""

    @functools.wraps(test)
    def repeated(*arguments, **keywords):
        for _ in range(TRIES - 1):
            try:
                return test(*arguments, **keywords)
            except AssertionError as failure:
                warnings.warn(f"{test.__name__} is tried again after: {failure}", stacklevel=1)
        return test(*arguments, **keywords)

    return repeated

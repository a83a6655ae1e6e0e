"""The fits' matrices are so small that BLAS's threads only stall them."""

from collections.abc import Callable
from functools import cache, wraps

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def on_one_thread[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    @wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with _controller().limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return limited

"""A timeout never proves that nothing happened, and many libraries have a class of their own for one."""

import sys

_CLASSES = {
    "builtins": ["TimeoutError"],
    "subprocess": ["TimeoutExpired"],
    "multiprocessing": ["TimeoutError"],
    "httpx": ["TimeoutException"],
    "httpx2": ["TimeoutException"],
    "httpcore": ["TimeoutException"],
    "requests": ["Timeout"],
    "urllib3.exceptions": ["TimeoutError", "TimeoutStateError"],
    "anthropic": ["APITimeoutError", "RequestTimeoutError", "GatewayTimeoutError"],
    "openai": ["APITimeoutError"],
}


def is_timeout(error: BaseException | None) -> bool:
    """Also if it was raised on meeting one, as other libraries' own are. What is not loaded has raised nothing."""
    kinds = tuple(
        getattr(sys.modules.get(module), name, TimeoutError) for module in _CLASSES for name in _CLASSES[module]
    )
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return any(isinstance(link, kinds) for link in chain)

from collections.abc import Callable

OVERWRITES: int
PATCHES: int
RANDOM: int
GATHERS: int
COUNTS: int
CHOOSES: int
READS: int
SHARED: int
MAKES_DATA: int

def start(
    empty: str,
    give_it_cpu: Callable[[], object],
    give_it_cuda: Callable[[], object],
    taking: str,
    call_it: Callable[[], object],
    set_frame_handler: Callable[..., object],
    /,
) -> None: ...
def wrap(
    name: str, overload: str, on_card: bool, rules: object, arguments: int, results: int, written: int, traits: int, /
) -> bool: ...
def affords(multiplications: float, /) -> bool: ...
def give_up_weights() -> None: ...
def trace_lineage() -> None: ...

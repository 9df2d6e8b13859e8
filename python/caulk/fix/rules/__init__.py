"""The rules that each cause is given to, the smallest change first. A rule proposes; only a trial proves."""

from collections.abc import Callable, Iterator

from caulk.fix.candidate import Candidate
from caulk.fix.facts import Evidence
from caulk.fix.rules import caches, containers, cycles, hooks, libraries, recording, retained, state, stored, terms

Rule = Callable[[Evidence], Iterator[Candidate]]

CACHES: list[Rule] = [caches.bound_function, caches.bound_dict]
KEPT_DATA: list[Rule] = [
    libraries.repeat_without_saving,
    libraries.bound_queue,
    libraries.reset_metric,
    containers.clear_where_skipped,
    containers.clear_where_consumed,
    containers.keep_what_is_read,
    *CACHES,
    stored.cut_history,
    stored.copy_views,
    stored.keep_numbers,
    containers.suggest_bound,
]
KEPT_GRAPHS: list[Rule] = [state.make_local, stored.cut_history, containers.clear_where_skipped]

# What these change cannot show in a result, whoever calls the code.
SUIT_ANY_CALLER: list[Rule] = [
    cycles.collect,
    cycles.forget_recursive_function,
    cycles.save_for_backward,
    libraries.free_buffer,
    stored.drop_tracebacks,
]

RULES: dict[str, list[Rule]] = {
    "graph-accumulated": [terms.backward_each, state.restart_parameter, stored.cut_history, recording.no_grad_update],
    "graph-stored": [*KEPT_GRAPHS, state.detach_carried, containers.keep_what_is_read, *CACHES],
    "graph-unused": [recording.no_grad_evaluation, *KEPT_GRAPHS, recording.no_grad_call],
    "graph-carried": [recording.no_grad_evaluation, state.restart_parameter, state.detach_carried, stored.cut_history],
    "graph-retained": [retained.drop_keyword, retained.release_gradients, stored.cut_history, retained.let_go],
    "graph-cycle": [cycles.save_for_backward, cycles.detach_in_hook, retained.release_gradients, stored.cut_history],
    "storage-pinned": [stored.copy_views],
    "tensors-stored": KEPT_DATA,
    "shared-memory-kept": KEPT_DATA,
    "objects-stored": [libraries.close_figure, stored.drop_tracebacks, *KEPT_DATA],
    "hooks-piled": [hooks.register_once, hooks.remove_after_use, hooks.remove_with_owner, hooks.replace_previous],
    "models-kept": [libraries.free_accelerator, *CACHES, containers.keep_what_is_read, containers.suggest_bound],
    "cycle-uncollected": [cycles.save_for_backward, cycles.forget_recursive_function, cycles.collect],
    "worker-copies": [libraries.pack_into_array],
    "native-growth": [libraries.free_buffer],
    "heap-fragmented": [stored.keep_numbers, containers.keep_what_is_read, libraries.map_large_blocks],
}

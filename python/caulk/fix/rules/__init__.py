"""The rules that each cause is given to, the smallest change first. A rule proposes; only a trial proves."""

from collections.abc import Callable, Iterator

from caulk.fix.candidate import Candidate
from caulk.fix.facts import Evidence
from caulk.fix.rules import (
    caches,
    containers,
    cycles,
    endings,
    entries,
    hooks,
    keepers,
    libraries,
    links,
    owners,
    recording,
    records,
    retained,
    reuse,
    state,
    stored,
    terms,
)

Rule = Callable[[Evidence], Iterator[Candidate]]

CACHES: list[Rule] = [caches.cache_on_instance, caches.bound_function, caches.bound_dict]
UNENDED: list[Rule] = [endings.undo_registration, endings.close_after_use]
COMPILED: list[Rule] = [reuse.make_once, reuse.leave_uncompiled]
UNREAD: list[Rule] = [entries.guard_store, entries.consume_in_loop, entries.keep_the_best, entries.drop_after_last_read]
KEPT_DATA: list[Rule] = [
    keepers.stop_caching_casts,
    keepers.merge_sparse_momentum,
    keepers.forget_pruning_methods,
    links.cut_link,
    endings.cancel_pending,
    endings.bound_producer,
    endings.remove_on_every_way,
    owners.forget_replaced_parameters,
    libraries.repeat_without_saving,
    libraries.return_no_predictions,
    endings.delete_after_use,
    libraries.bound_queue,
    libraries.map_in_parts,
    libraries.reset_metric,
    containers.renew_default,
    containers.clear_where_skipped,
    entries.guard_store,
    entries.consume_in_loop,
    containers.clear_where_consumed,
    containers.keep_what_is_read,
    *CACHES,
    records.fill_a_copy,
    entries.keep_the_best,
    entries.drop_after_last_read,
    stored.cut_history,
    stored.copy_views,
    stored.keep_numbers,
    *UNENDED,
    *COMPILED,
    owners.empty_held,
    entries.leave_out_unread,
    records.leave_out_field,
    entries.store_nothing,
    containers.suggest_bound,
]
KEPT_GRAPHS: list[Rule] = [
    state.make_local,
    stored.cut_history,
    containers.renew_default,
    containers.clear_where_skipped,
]

# What these change cannot show in a result, whoever calls the code.
SUIT_ANY_CALLER: list[Rule] = [
    cycles.collect,
    cycles.forget_recursive_function,
    cycles.save_for_backward,
    libraries.free_buffer,
    stored.drop_tracebacks,
]

# What one program does without, a package's other users may need. These keep whatever its own code can read.
SUIT_A_PACKAGE: list[Rule] = [
    *CACHES,
    containers.keep_what_is_read,
    cycles.detach_in_hook,
    cycles.forget_recursive_function,
    cycles.save_for_backward,
    cycles.stop_remembering,
    entries.guard_store,
    hooks.remove_after_use,
    hooks.remove_when_dropped,
    hooks.remove_with_owner,
    keepers.raise_without_traceback,
    libraries.free_buffer,
    recording.no_grad_update,
    state.detach_carried,
    stored.copy_views,
    stored.cut_history,
    stored.drop_tracebacks,
]

RULES: dict[str, list[Rule]] = {
    "graph-accumulated": [
        owners.detach_held,
        terms.backward_each,
        state.restart_parameter,
        stored.cut_history,
        owners.hand_over_detached,
        recording.no_grad_update,
    ],
    "graph-stored": [
        *KEPT_GRAPHS,
        owners.hand_over_detached,
        state.detach_carried,
        containers.keep_what_is_read,
        *CACHES,
        *UNREAD,
        owners.empty_held,
        owners.detach_held,
    ],
    "graph-unused": [
        recording.no_grad_evaluation,
        *KEPT_GRAPHS,
        recording.no_grad_call,
        entries.guard_store,
        owners.empty_held,
    ],
    "graph-carried": [
        recording.no_grad_evaluation,
        owners.detach_held,
        state.restart_parameter,
        state.detach_carried,
        stored.cut_history,
    ],
    "graph-retained": [retained.drop_keyword, retained.release_gradients, stored.cut_history, retained.let_go],
    "graph-cycle": [
        cycles.save_for_backward,
        cycles.detach_in_hook,
        cycles.remove_hook_of_last_pass,
        keepers.detach_packed,
        retained.release_gradients,
        stored.cut_history,
    ],
    "storage-pinned": [stored.copy_views],
    "tensors-stored": KEPT_DATA,
    "shared-memory-kept": KEPT_DATA,
    "objects-stored": [libraries.close_figure, keepers.raise_without_traceback, stored.drop_tracebacks, *KEPT_DATA],
    "hooks-piled": [
        hooks.drop_finished_group,
        hooks.register_once,
        hooks.remove_after_use,
        hooks.remove_with_owner,
        endings.close_after_use,
        hooks.replace_previous,
        reuse.make_once,
        hooks.remove_when_dropped,
    ],
    "models-kept": [
        libraries.free_accelerator,
        links.cut_link,
        hooks.drop_finished_group,
        endings.delete_after_use,
        *CACHES,
        containers.keep_what_is_read,
        *UNREAD,
        *UNENDED,
        records.leave_out_field,
        owners.empty_held,
        containers.suggest_bound,
    ],
    "cycle-uncollected": [
        cycles.save_for_backward,
        cycles.forget_recursive_function,
        cycles.stop_remembering,
        cycles.hold_owner_weakly,
        cycles.collect,
    ],
    "worker-copies": [libraries.pack_into_array, records.copy_sample],
    "native-growth": [libraries.free_buffer, *COMPILED, endings.close_after_use],
    "handles-kept": [keepers.close_descriptor, endings.bound_producer, *UNENDED],
    "unexplained": [*COMPILED, endings.close_after_use],
    "heap-fragmented": [
        stored.keep_numbers,
        containers.keep_what_is_read,
        *UNREAD,
        entries.leave_out_unread,
        libraries.map_large_blocks,
    ],
}

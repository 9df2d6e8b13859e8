#include "report/top/board.h"

#include "base/util.h"

static bool has_fault(const struct diagnosis *process)
{
    vec_each (finding, &process->findings)
        if (finding->severity != SEVERITY_NOTE) return true;
    return process->ended == ENDED_OUT_OF_MEMORY;
}

static bool is_finished_worker(const struct diagnosis *process)
{
    return str_is(process->process.role, "worker") && process->ended != ENDED_RUNNING &&
           process->ended != ENDED_OUT_OF_MEMORY && process->verdict != VERDICT_GROWING;
}

#define COPY_VECTOR(to, from)                                                                                          \
    do {                                                                                                               \
        memset(to, 0, sizeof *(to));                                                                                   \
        vec_each (item, from) (void)vec_add(to, *item);                                                                \
    } while (0)

/* Merging consumes a diagnosis. This one owns its vectors, and leaves the strings with the original. */
static struct diagnosis borrow(const struct diagnosis *process)
{
    struct diagnosis copy = *process;
    copy.arena = (struct arena){0};
    COPY_VECTOR(&copy.findings, &process->findings);
    COPY_VECTOR(&copy.blind_spots, &process->blind_spots);
    COPY_VECTOR(&copy.devices, &process->devices);
    return copy;
}

void board_add(struct board *board, const struct diagnosis *process)
{
    struct diagnosis copy = borrow(process);
    diagnosis_merge(&board->run, &copy);
}

/* No figure takes part, so that rows stay where they are from one second to the next. */
static int by_place(const void *a, const void *b)
{
    const struct diagnosis *x = *(const struct diagnosis *const *)a, *y = *(const struct diagnosis *const *)b;
    if (has_fault(x) != has_fault(y)) return ORDER(has_fault(y), has_fault(x));
    const struct process *p = &x->process, *q = &y->process;
    if (p->rank != q->rank) return ORDER(p->rank, q->rank);
    if (str_is(p->role, "main") != str_is(q->role, "main")) return str_is(p->role, "main") ? -1 : 1;
    return p->worker != q->worker ? ORDER(p->worker, q->worker) : ORDER(p->pid, q->pid);
}

void board_finish(struct board *board)
{
    diagnosis_conclude(&board->run);
    vec_each (member, &board->run.members) {
        if (is_finished_worker(member))
            board->finished_workers++;
        else
            (void)vec_add(&board->rows, member);
    }
    sort_in_place((void *)board->rows.at, board->rows.count, sizeof *board->rows.at, by_place);
}

void board_free(struct board *board)
{
    diagnosis_free(&board->run);
    vec_free(&board->rows);
    *board = (struct board){0};
}

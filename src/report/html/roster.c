#include "report/html/roster.h"

#include "base/util.h"
#include "report/figures.h"

struct entry {
    const struct diagnosis *member;
    size_t turn;
};

bool roster_is_same(const struct process *a, const struct process *b)
{
    return a->pid == b->pid && a->rank == b->rank && a->worker == b->worker && str_is(a->host, b->host) &&
           str_is(a->name, b->name);
}

static size_t turn_of(const struct diagnosis *run, const struct diagnosis *member)
{
    const struct process *headline = figures_growing_process(run);
    if (member->surveyor ? member->process.pid == headline->pid : roster_is_same(&member->process, headline)) return 0;
    for (size_t i = 0; i < min_u64(run->findings.count, MAX_DRAWN / 2); i++)
        if (roster_is_same(&member->process, &run->findings.at[i].process)) return i + 1;
    return MAX_DRAWN + (member->verdict == VERDICT_GROWING ? 0 : member->process.worker < 0 && member->steps ? 1 : 2);
}

static int by_turn(const void *a, const void *b)
{
    const struct entry *x = a, *y = b;
    if (x->turn != y->turn) return ORDER(x->turn, y->turn);
    uint64_t x_size = x->member->growth.resident, y_size = y->member->growth.resident;
    return x_size != y_size ? ORDER(y_size, x_size) : ORDER(x->member, y->member);
}

void roster_fill(struct roster *roster, const struct diagnosis *run)
{
    VEC(struct entry) entries = {0};
    vec_each (member, &run->members) (void)vec_add(&entries, (struct entry){member, turn_of(run, member)});
    vec_sort(&entries, by_turn);
    roster->count = 0;
    vec_each (entry, &entries)
        if (roster->count < MAX_LISTED) roster->at[roster->count++] = entry->member;
    vec_free(&entries);
}

#include "card/values/budget.h"

#include <stdatomic.h>

#include "base/util.h"

#define MILLISECOND UINT64_C(1000000)

/* A program is small while the host can easily hold all that it has on the card. */
#define SMALL_PROGRAM (1500 * MB)
/* Always computed: in a small program, all that an operator of a toy model costs. In a large one, rotary tables and
 * norms' weights, but not the matrices, which would fill the host. */
#define CHEAP_IN_SMALL (4 * MILLISECOND)
#define CHEAP_IN_LARGE (MILLISECOND / 4)
/* Attention masks decide which kernel runs, and are large. */
#define CHEAP_INDICES (40 * MILLISECOND)
/* A small program gets some dearer operators too: enough to load a model of 100M weights and generate from it. */
#define DEAREST (250 * MILLISECOND)
#define ALLOWANCE (3000 * MILLISECOND)
/* A router's scores for a long batch. */
#define MOST_STAND_INS (UINT64_C(1) << 22)
#define HOST_WEIGHTS (800 * MB)

static uint64_t (*bytes_on_card)(void);
static atomic_uint_least64_t spent, host_weights;
static atomic_bool is_large;

void budget_init(uint64_t (*card_used)(void))
{
    bytes_on_card = card_used;
}

uint64_t budget_cost(uint64_t bytes, uint64_t random_numbers, uint64_t multiplications)
{
    return bytes / 8 + random_numbers * 8 + multiplications / 16;
}

bool budget_allows(uint64_t cost, bool is_bulky)
{
    if (cost <= (is_bulky ? CHEAP_IN_LARGE : CHEAP_INDICES)) return true;
    if (is_large || bytes_on_card() > SMALL_PROGRAM) return false;
    if (cost <= CHEAP_IN_SMALL) return true;
    /* After one refusal, the rest would be computed for nothing. */
    return (spent += cost > DEAREST ? ALLOWANCE + 1 : cost) <= ALLOWANCE;
}

bool budget_allows_stand_ins(uint64_t elements)
{
    return elements <= MOST_STAND_INS;
}

bool budget_allows_host_weights(uint64_t bytes)
{
    return !is_large && (host_weights += bytes) <= HOST_WEIGHTS;
}

void budget_give_up_weights(void)
{
    is_large = true;
}

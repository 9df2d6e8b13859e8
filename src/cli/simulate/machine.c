#include "cli/simulate/machine.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/err.h"
#include "base/util.h"
#include "card/launch.h"
#include "cli/cli.h"
#include "cli/simulate/notes.h"

enum { CARDS_IN_A_NODE = 8, MOST_RANKS = 1 << 16 };

const struct command_option machine_option_list[] = {
    {"--simulate", "CARD",
     "run on a simulated GPU: a name from `caulk cards`, or cc=8.6,mib=24576,sms=82; either may be followed by "
     ",count=8. It needs a CUDA build of PyTorch, and no GPU"},
    {"--ranks", "N", "with --simulate: run as rank 0 of a job of N ranks"},
    {0},
};

int machine_parse(struct machine *machine, const struct arguments *arguments)
{
    *machine = (struct machine){arguments_get(arguments, "--simulate")};
    const char *ranks = arguments_get(arguments, "--ranks");
    if (!machine->card_option) return ranks ? cli_fail("--ranks needs --simulate CARD") : 0;
    struct err err;
    if (card_parse(machine->card_option, &machine->card, &err)) return cli_fail("%s", err.message);
    if (!ranks) return 0;
    machine->ranks = strspn(ranks, "0123456789") == strlen(ranks) ? strtoull(ranks, NULL, 10) : 0;
    if (!machine->ranks || machine->ranks > MOST_RANKS)
        return cli_fail("--ranks takes a whole number from 1 to %d, not '%s'", MOST_RANKS, ranks);
    if (!strstr(machine->card_option, "count="))
        machine->card.count = (unsigned)min_u64(machine->ranks, CARDS_IN_A_NODE);
    return 0;
}

const char *machine_quoted(struct arena *arena, const struct machine *machine)
{
    if (!machine->card_option) return "";
    const char *ranks = machine->ranks ? arena_printf(arena, "--ranks %" PRIu64 " ", machine->ranks) : "";
    return arena_printf(arena, "--simulate %s %s", machine->card_option, ranks);
}

int machine_prepare(struct arena *arena, const struct install *install, const struct machine_run *run, struct err *err)
{
    const char *library = arena_printf(arena, "%s/libcard.so", install->package);
    return card_prepare(&(struct card_launch){.library = library, .folder = run->folder}, err);
}

static const char *spec_of(struct arena *arena, const struct machine *machine, uint64_t withheld)
{
    const struct card *card = &machine->card;
    if (!withheld) return arena_printf(arena, "%s,count=%u", card->name, card->count);
    return arena_printf(arena, "cc=%u.%u,mib=%" PRIu64 ",sms=%u,count=%u", card->capability / 10, card->capability % 10,
                        max_u64(1, excess(card->bytes, withheld) / MIB), card->sms, card->count);
}

/* As torchrun would set them for rank 0. Those of the job that caulk itself runs in are no concern of the program's. */
static void set_rank(struct arena *arena, const struct machine *machine)
{
    static const char *const inherited[] = {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "CAULK_CARD_RANKS"};
    for (size_t i = 0; i < COUNT_OF(inherited); i++) unsetenv(inherited[i]);
    if (!machine->ranks) return;
    const char *size = arena_printf(arena, "%" PRIu64, machine->ranks);
    const char *local_size = arena_printf(arena, "%" PRIu64, min_u64(machine->ranks, machine->card.count));
    const char *const settings[][2] = {
        {"RANK", "0"},
        {"LOCAL_RANK", "0"},
        {"GROUP_RANK", "0"},
        {"WORLD_SIZE", size},
        {"CAULK_CARD_RANKS", size},
        {"LOCAL_WORLD_SIZE", local_size},
        {"MASTER_PORT", "29500"},
        {"MASTER_ADDR", "localhost"},
        {"TORCHELASTIC_RUN_ID", "none"},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) setenv(settings[i][0], settings[i][1], 1);
}

void machine_enter(struct arena *arena, const struct machine *machine, const struct machine_run *run)
{
    struct err err;
    struct card_launch launch = {spec_of(arena, machine, run->withheld), NULL, run->folder, run->is_unlimited};
    if (card_enter(&launch, &err)) _exit(cli_fail("%s", err.message));
    setenv("CAULK_CARD_NOTES", run->notes, 1);
    /* It chose among the real cards, and may be empty where there are none. */
    unsetenv("CUDA_VISIBLE_DEVICES");
    /* Each of the compiler's workers would import PyTorch again. */
    setenv("TORCHINDUCTOR_COMPILE_THREADS", "1", 0);
    set_rank(arena, machine);
}

int machine_check_refusal(struct arena *arena, const struct machine_run *run, struct err *err)
{
    struct remarks refusals = notes_read(arena, run->notes, "refusal");
    return refusals.count ? err_set(err, -ENOTSUP, "%s", refusals.at->what) : 0;
}

struct demand machine_demand(const struct card_outcome *outcome, const struct diagnosis *run)
{
    const struct card_usage *cards = outcome->cards, *fullest = cards;
    for (const struct card_usage *card = cards; card < cards + CARD_MOST; card++)
        if (card->peak + card->refused_bytes > fullest->peak + fullest->refused_bytes) fullest = card;
    struct demand demand = {excess(fullest->peak, fullest->peak_outside), 0, fullest->peak_outside,
                            card_margin(outcome, (unsigned)(fullest - cards)), fullest->refused_bytes};
    vec_each (device, &run->devices) demand.allocated = max_u64(demand.allocated, device->peak_allocated);
    return demand;
}

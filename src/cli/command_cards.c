#include <unistd.h>

#include "base/err.h"
#include "base/units.h"
#include "card/cards.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "report/terminal.h"

static const char notes[] =
    "The memory is what CUDA offers under Linux; it differs by about 1% between drivers. The context, which each "
    "process takes of it, is modelled from published figures. Any other card can be given as cc=8.6,mib=24576,sms=82. "
    "Add ,count=8 for a machine with eight.";

static int run(struct arguments *arguments)
{
    char **operands = arguments->operands;
    if (operands[0]) return cli_fail("cards takes no arguments, not '%s'", operands[0]);
    struct terminal t = terminal_for(STDOUT_FILENO);
    terminal_printf(&t, STYLE_BOLD, "%-10s %5s %4s %7s %9s %8s  %s", "card", "cc", "sms", "mib", "memory", "context",
                    "source");
    terminal_end_line(&t);
    size_t count;
    for (const struct card_model *model = card_models(&count); count--; model++) {
        struct card card;
        struct err err;
        if (card_parse(model->name, &card, &err)) return cli_fail("%s", err.message);
        terminal_printf(&t, STYLE_PLAIN, "%-10s %3u.%u %4u %7u %9s %8s  %s", card.name, card.capability / 10,
                        card.capability % 10, card.sms, model->mib, BYTES(card.bytes), BYTES(card.context_bytes),
                        model->source ? model->source : "assumed");
        terminal_end_line(&t);
    }
    terminal_end_line(&t);
    terminal_paragraph(&t, STYLE_PLAIN, notes);
    return cli_show(&t, STDOUT_FILENO);
}

const struct command command_cards = {
    .name = "cards",
    .operands = "",
    .summary = "the GPUs that can be simulated",
    .about = "Lists the cards that --simulate knows, and where their figures come from.\n",
    .run = run,
};

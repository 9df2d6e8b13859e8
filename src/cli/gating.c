#include "cli/gating.h"

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"

const struct command_option gating_option_list[] = {
    {"--fail-on", "leak|waste", "fail on a leak; or on a leak or a waste"},
    {"--max-peak", "SIZE",
     "fail if more was ever in use, as in 8G, 1.5GB or 512MiB; tensors=SIZE or cuda=SIZE limits only that"},
    {"--must-fit", NULL, "fail if it runs out of memory; with --simulate, unless it surely fits on that card"},
    {"--allow-inconclusive", NULL, "exit with 0 in place of 4"},
    {"--format", "text|github", "github adds annotations on the keeping lines"},
    {"--config", "FILE", "take [tool.caulk] from there, and not from the nearest pyproject.toml"},
    {0},
};

int gating_prepare(struct gating *gating, const struct arguments *arguments)
{
    struct err err;
    vec_each (given, &arguments->options)
        if ((str_is(given->name, "--fail-on") && gate_add_fail_on(&gating->rules, given->value, &err)) ||
            (str_is(given->name, "--max-peak") && gate_add_limit(&gating->rules, given->value, &err)))
            return cli_fail("%s", err.message);
    const char *format = arguments_get(arguments, "--format");
    gating->annotates = format && str_is(format, "github");
    if (format && !gating->annotates && !str_is(format, "text"))
        return cli_fail("--format takes text or github, not '%s'; for JSON, use --json FILE", format);
    gating->rules.must_fit = arguments_get(arguments, "--must-fit");
    gating->rules.allows_inconclusive = arguments_get(arguments, "--allow-inconclusive");
    if (gating->rules.allows_inconclusive && !gate_is_on(&gating->rules))
        return cli_fail("--allow-inconclusive needs --fail-on, --max-peak or --must-fit");
    return config_load(&gating->config, arguments_get(arguments, "--config"), &err) ? cli_fail("%s", err.message) : 0;
}

void gating_free(struct gating *gating)
{
    config_free(&gating->config);
}

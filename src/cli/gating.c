#include "cli/gating.h"

#include <errno.h>
#include <stdio.h>

#include "base/util.h"
#include "cli/cli.h"
#include "parse/size.h"

const char gating_help[] =
    "\n"
    "As a gate for CI, it exits with 3 if a check fails, and with 4 if it could not see enough to tell:\n"
    "\n"
    "  --fail-on leak|waste   fail on a leak; or on a leak or a waste\n"
    "  --max-peak SIZE        fail if more was ever in use, as in 8G, 1.5GB or 512MiB;\n"
    "                         tensors=SIZE or cuda=SIZE limits only that\n"
    "  --allow-inconclusive   exit with 0 in place of 4\n"
    "  --format text|github   github adds annotations on the keeping lines\n"
    "  --config FILE          take [tool.caulk] from there, and not from the nearest pyproject.toml\n";

static int take_limit(char ***args, const char *value, struct gating *gating, struct err *err)
{
    /* `--max-peak 8 GiB` without quotes. */
    char joined[128];
    size_t length = strlen(value);
    if (length && strchr("0123456789", value[length - 1]) && **args && size_is_unit(**args) &&
        snprintf(joined, sizeof joined, "%s %s", value, **args) < (int)sizeof joined) {
        value = joined;
        ++*args;
    }
    return gate_add_limit(&gating->rules, value, err);
}

bool gating_option(char ***args, struct gating *gating)
{
    const char *value;
    struct err err = {""};
    if (cli_option(args, "--fail-on", &value)) {
        gate_add_fail_on(&gating->rules, value, &err);
    } else if (cli_option(args, "--max-peak", &value)) {
        take_limit(args, value, gating, &err);
    } else if (cli_option(args, "--format", &value)) {
        gating->annotates = str_is(value, "github");
        if (!gating->annotates && !str_is(value, "text"))
            err_set(&err, -EINVAL, "--format takes text or github, not '%s'; for JSON, use --json FILE", value);
    } else if (cli_option(args, "--config", &gating->config_path)) {
        if (!gating->config_path[0]) err_set(&err, -EINVAL, "--config needs a file name");
    } else if (str_is(**args, "--allow-inconclusive")) {
        gating->rules.allows_inconclusive = true;
        ++*args;
    } else {
        return false;
    }
    if (!gating->fault.message[0]) gating->fault = err;
    return true;
}

int gating_prepare(struct gating *gating)
{
    if (gating->fault.message[0]) return cli_fail("%s", gating->fault.message);
    if (gating->rules.allows_inconclusive && !gate_is_on(&gating->rules))
        return cli_fail("--allow-inconclusive needs --fail-on or --max-peak");
    struct err err;
    return config_load(&gating->config, gating->config_path, &err) ? cli_fail("%s", err.message) : 0;
}

void gating_free(struct gating *gating)
{
    config_free(&gating->config);
}

#include "cli/trials/invocation.h"

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/output_file.h"

int invocation_parse(struct invocation *out, const struct arguments *arguments, const char *command)
{
    *out = (struct invocation){.trials.allows_network = arguments_get(arguments, "--allow-network"),
                               .json_path = arguments_get(arguments, "--json"),
                               .applies = arguments_get(arguments, "--apply")};
    clock_gettime(CLOCK_REALTIME, &out->start);
    if (program_parse_steps(arguments_get(arguments, "--steps"), &out->trials.steps) ||
        output_refuses(out->json_path) || machine_parse(&out->trials.machine, arguments))
        return EXIT_TROUBLE;
    char **words = arguments->operands;
    if (*words && str_is(*words, "-c")) return cli_fail("code given with -c has no file to patch; put it in a script");
    return program_parse(words, command, &out->trials.program);
}

bool invocation_json_takes_stdout(const struct invocation *invocation)
{
    return invocation->json_path && str_is(invocation->json_path, "-");
}

int invocation_apply(const struct invocation *invocation, const struct trials *trials, const struct patch *patch,
                     bool *was_applied, struct err *err)
{
    *was_applied = false;
    if (!invocation->applies || trials->sandbox.interruption || !patch || !patch->count) return 0;
    struct err cause;
    int result = patch_apply(patch, invocation->start, &cause);
    *was_applied = !result;
    return result ? err_set(err, result, "%s, so nothing was applied", cause.message) : 0;
}

int invocation_write_json(const struct invocation *invocation, const struct text *json, int result, struct err *err)
{
    if (!invocation->json_path) return result;
    int own = output_write(invocation->json_path, json, result ? &(struct err){0} : err);
    return result ? result : own;
}

/* test_guards.c: which statements keep a container short, and which only look as if they did. */
#include "support.h"

#include "diagnose/guards.h"

static struct arena arena;

/* The container is `x`, and the line that adds to it ends in `#+`. */
static struct guard guard_in(const char *source)
{
    uint64_t line = 1;
    for (const char *at = source; at < strstr(source, "#+"); at++) line += *at == '\n';
    return guards_find(&arena, source, line, "x");
}

static void guards_that_keep_pace_are_bounds(void **state)
{
    (void)state;
    static const char *const sources[] = {
        "x.append(v) #+\nif len(x) > 50:\n    x.pop(0)\n",
        "x.append(v) #+\nif len(x) > 50: x.pop(0)\n",
        "N = 50\nfor v in w:\n    x[v] = 1 #+\n\n    # old\n    if len(x) > N:\n        log(v)\n        del "
        "x[next(iter(x))]\n",
        "if len(x) >= 50:\n    x.popitem()\nif k in x:\n    return x[k]\nx[k] = v #+\n",
        "if good:\n    x.append(v) #+\nif len(x) == 50:\n    x.clear()\n",
        "async with lock:\n    x.append(v) #+\nif len(x) > 50:\n    x = x[1:]\n",
        "heapq.heappush(x, v) #+\nif len(x) > 50:\n    heapq.heappop(x)\n",
        "x.extend(v) #+\nwhile len(x) > 50:\n    x.pop(0)\n",
        "for v in w:\n    x.append(v) #+\nif len(x) >= 50:\n    send(x)\n    x = []\n",
        "for v in u:\n    print(v)\nx.append(v) #+\nif len(x) > 50:\n    x.pop(0)\n",
        "if len(x) < 50:\n    x.append(v) #+\nelse:\n    x[i] = v\n",
        "if len(x) < 50: x.append(v) #+\n",
        "x, n = [], 0\nfor v in w:\n    if n < 50:\n        x.append(v) #+\n        n += 1\n",
        "def reset(self):\n    self.x = deque()\n    self.n = 0\ndef add(self, v):\n    if self.n < 50:\n"
        "        self.n = self.n + 1\n        self.x.append(v) #+\n    else:\n        self.x[i] = v\n",
        "x.extend(v) #+\nx = x[-50:]\n",
        "self.x += v #+\nself.x[:] = self.x[-50:]\n",
        "x.append(v) #+\ndel x[:-50]\n",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (guard_in(sources[i]).limit != 50) fail_msg("no bound in:\n%s", sources[i]);
    assert_true(span_is(guard_in("x.append(v) #+\nif len(x) > self.most:\n    x.pop(0)\n").attribute, "most"));
}

static void guards_that_can_fall_behind_are_none(void **state)
{
    (void)state;
    static const char *const sources[] = {
        "x.extend(v) #+\nif len(x) > 50:\n    x.pop(0)\n",
        "x += v #+\nif len(x) > 50:\n    del x[0]\n",
        "for v in w:\n    x.append(v) #+\nif len(x) > 50:\n    x.pop(0)\n",
        "for v in w: x.append(v) #+\nif len(x) > 50:\n    x.pop(0)\n",
        "x.extend(v) #+\nif len(x) == 50:\n    x.clear()\n",
        "x.append(v) #+\nif skip: continue\nif len(x) > 50:\n    x.pop(0)\n",
        "x.append(v) #+\nif len(x) > 50:\n    if old:\n        x.pop(0)\n",
        "x.append(v) #+\nif len(x) > 50:\n    if old: x.pop(0)\n",
        "x.append(v) #+\nif len(x) > 50:\n    print(x[-1])\ny.pop(len(x))\n",
        "x.append(v) #+\nif len(x) > 50:\n    y.pop(x[0])\n",
        "x.append(v) #+\nif len(x) > 50 and tidy:\n    x.pop(0)\n",
        "x.append(v) #+\nif tidy:\n    x = x[-50:]\n",
        "x.append(v) #+\nif tidy: x = x[-50:]\n",
        "x.append(v) #+\nrecent = x[-50:]\n",
        "x.append(v) #+\nmean[x] = mean(x[-50:])\n",
        "if len(x) < 50:\n    x.append(u)\nelse:\n    x.append(v) #+\n",
        "if len(x) < 50:\n    warm_up()\nx.append(v) #+\n",
        "if n < 50:\n    x.append(v) #+\n",
        "if n < 50:\n    x.extend(v) #+\n    n += 1\n",
        "if n < 50:\n    x.append(v) #+\n    if good: n += 1\n",
        "if n < 50:\n    n += 1\nx.append(v) #+\n",
        "if n < 50:\n    n += 1\n    for v in w:\n        x.append(v) #+\n",
        "x = []\nfor e in epochs:\n    n = 0\n    for v in w:\n        if n < 50:\n            x.append(v) #+\n        "
        "    n += 1\n",
        "if self.n < 50:\n    self.x.append(v) #+\n    self.n += 1\ndef take(self):\n    self.n -= 1\n",
        "def add(v):\n    x.append(v) #+\ndef trim():\n    if len(x) > 50:\n        x.pop(0)\n",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (guard_in(sources[i]).line) fail_msg("a bound in:\n%s", sources[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(guards_that_keep_pace_are_bounds),
        cmocka_unit_test(guards_that_can_fall_behind_are_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

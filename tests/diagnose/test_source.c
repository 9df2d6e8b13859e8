/* test_source.c: reading the user's Python as text, and wording a fix in its terms. */
#include "support.h"

#include "diagnose/rewrite.h"

static struct arena arena;

static const char *line_of(const char *source, uint64_t line)
{
    return source_line(&arena, source_find_line(source, line));
}

static const char *statement_of(const char *source)
{
    return source_statement(&arena, source);
}

static const char *text_of(struct span span)
{
    return span.start ? arena_copy(&arena, span.start, (size_t)span_length(span)) : "(none)";
}

static struct span span_of(const char *text)
{
    return (struct span){text, text + strlen(text)};
}

static const char *or_none(const char *text)
{
    return text ? text : "(none)";
}

TEST(lines_are_counted_as_python_counts_them)
{
    const char *source = "one\r\n\ttwo  \n\n  four\n\ffive\nsix";
    static const char *const expected[] = {"", "one", "two", "", "four", "five", "six", ""};
    for (size_t line = 0; line < COUNT_OF(expected); line++) assert_string_equal(line_of(source, line), expected[line]);
    assert_null(source_find_line(source, UINT64_MAX));
    assert_null(source_find_line(NULL, 1));
}

TEST(a_line_is_traced_to_the_start_of_its_statement)
{
    const char *source = "a = '''\n(\n'''\nlog(\n  total=x,\n)\nb = \\\n  c\nd";
    static const uint64_t starts[] = {1, 1, 1, 4, 4, 4, 7, 7, 9};
    for (size_t line = 1; line <= COUNT_OF(starts); line++)
        assert_ptr_equal(source_find_statement(source, line), source_find_line(source, starts[line - 1]));
    assert_null(source_find_statement(source, 10));
}

TEST(a_statement_is_joined_and_loses_its_comments)
{
    assert_string_equal(statement_of("\ttotal += loss  # why (\nnext()"), "total += loss");
    assert_string_equal(statement_of("log.append(\r\n\t(step,  # first\r\n\t loss),\r\n)\r\nnext()"),
                        "log.append((step, loss))");
    assert_string_equal(statement_of("total = total + \\\n    loss\nnext()"), "total = total + loss");
    assert_string_equal(statement_of("log['(#'] = f(\")\\\"\",\n  x)\nnext()"), "log['(#'] = f(\")\\\"\", x)");
    assert_string_equal(statement_of("f(a,\n"), "f(a,");
    assert_string_equal(statement_of("x = (\n  a,\n)"), "x = (a,)");
    assert_string_equal(statement_of(NULL), "");
}

TEST(a_triple_quoted_string_does_not_end_the_statement)
{
    assert_true(str_ends(statement_of("log.append((\"\"\"a\n) # b\"\"\", loss))\nnext()"), ", loss))"));
}

TEST(stores_are_split_into_target_and_value)
{
    static const struct {
        const char *statement;
        enum store kind;
        const char *target, *value;
    } cases[] = {
        {"self.last = f(x, dim=1)", STORE_ASSIGN, "self.last", "f(x, dim=1)"},
        {"table[i == 0, '='] = x", STORE_ASSIGN, "table[i == 0, '=']", "x"},
        {"total+=loss * n", STORE_AUGMENT, "total", "loss * n"},
        {"log['a)'].append((step, loss))", STORE_CALL, "log['a)']", "(step, loss)"},
        {"total: float = total + x", STORE_ASSIGN, "total", "total + x"},
        {"mean **= x", STORE_AUGMENT, "mean", "x"},
        {"queue.put(x, block=False)", STORE_NONE, "(none)", "(none)"},
        {"a = b = x", STORE_NONE, "(none)", "(none)"},
        {"a, b = x", STORE_NONE, "(none)", "(none)"},
        {"a == b", STORE_NONE, "(none)", "(none)"},
        {"a <= b", STORE_NONE, "(none)", "(none)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct store_parts parts = source_split_store(span_of(cases[i].statement));
        assert_string_equal(text_of(parts.target), cases[i].target);
        assert_string_equal(text_of(parts.value), cases[i].value);
        assert_int_equal(parts.kind, cases[i].kind);
    }
}

TEST(items_are_found_by_position_key_and_keyword)
{
    assert_string_equal(text_of(source_item(span_of("('a, ]', f(b, c), d)"), 1, NULL)), "f(b, c)");
    assert_string_equal(text_of(source_item(span_of("a, b[1:2]"), 1, NULL)), "b[1:2]");
    assert_string_equal(text_of(source_item(span_of("(a, b)"), 2, NULL)), "(none)");
    assert_string_equal(text_of(source_item(span_of("{'losses': a, \"loss\": b}"), 0, "loss")), "b");
    assert_string_equal(text_of(source_item(span_of("Record(step, loss=a + b)"), 0, "loss")), "a + b");
    assert_string_equal(text_of(source_item(span_of("(*a, b)"), 1, NULL)), "(none)");
    assert_string_equal(text_of(source_item(span_of("(lambda a, b: a, c)"), 1, NULL)), "c");
    assert_string_equal(text_of(source_item(span_of("loss"), 0, "loss")), "(none)");
}

TEST(words_are_matched_whole)
{
    const char *text = "total_loss + éloss + loss2 + loss";
    assert_ptr_equal(source_find_word(text, "loss"), text + strlen(text) - 4);
    assert_null(source_find_word(text, "total"));
    assert_null(source_find_word(text, ""));
}

static const char *with_call(const char *statement, const char *method)
{
    return or_none(rewrite_call_on(&arena, statement, rewrite_find_store(statement, "total").value, method));
}

TEST(a_call_is_added_with_parentheses_only_where_needed)
{
    assert_string_equal(with_call("total += loss", "item"), "total += loss.item()");
    assert_string_equal(with_call("total += loss * len(x)", "item"), "total += (loss * len(x)).item()");
    assert_string_equal(with_call("out.append(h[:, -1])", "clone"), "out.append(h[:, -1].clone())");
    assert_string_equal(with_call("log.append(x.detach().cpu().numpy())", "item"), "log.append(x.item())");
    assert_string_equal(with_call("log.append(x.numpy())", "copy"), "log.append(x.numpy().copy())");
    assert_string_equal(with_call("log.append()", "item"), "(none)");
}

TEST(the_rest_of_a_line_stays_as_it_is)
{
    static const char *const cases[][2] = {
        {"total += loss; count += 1", "total += loss.item(); count += 1"},
        {"n += 1; total += loss ;", "n += 1; total += loss.item() ;"},
        {"if x[1:] and (y := 2): total += loss", "if x[1:] and (y := 2): total += loss.item()"},
        {"for k in {1: 2}: total[k] += loss[k]", "for k in {1: 2}: total[k] += loss[k].item()"},
        {"print(f'{a};{b[';']}'); total += loss", "print(f'{a};{b[';']}'); total += loss.item()"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_string_equal(with_call(cases[i][0], "item"), cases[i][1]);
}

TEST(an_uncertain_rewrite_is_not_made)
{
    static const char *const statements[] = {
        "total += a; total += b",
        "else: total += loss",
        "total += loss if ok else 0",
        "total += (a or 0) * n",
        "total = last = total + x",
        "total += [loss]",
        "total.append(*losses)",
        "total.append(x for x in y)",
        "total = lambda: loss",
        "total += f(x, key='***')",
        "total += f(x",
        "out = model(x)",
        "total = a, b",
        "total.put(item=loss)",
        "total += await x",
        "total += f('''\n''')",
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++) assert_string_equal(with_call(statements[i], "item"), "(none)");
}

TEST(only_a_lone_update_goes_under_no_grad)
{
    assert_string_equal(rewrite_without_recording(&arena, "a.mul_(d).add_(b)"),
                        "with torch.no_grad(): a.mul_(d).add_(b)");
    assert_null(rewrite_without_recording(&arena, "a.add_(b); loss = f(x)"));
    assert_null(rewrite_without_recording(&arena, "if x: a.add_(b)"));
    assert_null(rewrite_without_recording(&arena, "trainer.step(x)"));
}

TEST(a_path_is_a_target_only_if_it_is_code)
{
    assert_true(rewrite_is_target("self.states['a'][0].h"));
    static const char *const paths[] = {"states[*]", "….cell.h", "(unreachable) x", "a → b",
                                        "net.0.h",   "a.if",     "a['***']",        ""};
    for (size_t i = 0; i < COUNT_OF(paths); i++) assert_false(rewrite_is_target(paths[i]));
}

TEST(a_keyword_is_removed_from_any_position)
{
    static const char *const cases[][2] = {
        {"loss.backward(retain_graph=True)", "loss.backward()"},
        {"loss.backward(g, retain_graph = True)", "loss.backward(g)"},
        {"g = grad(y, x, retain_graph=f(a, b), allow_unused=True)", "g = grad(y, x, allow_unused=True)"},
        {"loss.backward(retain_graph=retain_graph)", "loss.backward()"},
        {"losses['retain_graph'].backward(retain_graph=True)", "losses['retain_graph'].backward()"},
        {"loss.backward(retain_graph=True); step(a=1)", "loss.backward(); step(a=1)"},
        {"a.backward(retain_graph=True); b.backward(retain_graph=True)", "(none)"},
        {"loss.backward(None, True)", "(none)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(or_none(rewrite_without_keyword(&arena, cases[i][0], "retain_graph")), cases[i][1]);
}

TEST(an_attribute_becomes_a_local)
{
    assert_string_equal(or_none(rewrite_as_local(&arena, "self._scores = q.bmm(k)", "_scores")), "scores = q.bmm(k)");
    static const char *const cases[][2] = {
        {"scores = q.bmm(k)", "scores"}, {"self.cache[i] = x", "cache"}, {"self.a, self.b = x", "b"},
        {"self.total += x", "total"},    {"self._in = x", "_in"},        {"self.h = f(x); y = self.h", "h"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_null(rewrite_as_local(&arena, cases[i][0], cases[i][1]));
}

TEST(a_term_gets_its_own_backward)
{
    static const char *const cases[][2] = {
        {"total += f(x) / 16", "(f(x) / 16).backward()"},
        {"total = total + f(x); n += 1", "f(x).backward(); n += 1"},
        {"total *= f(x)", "(none)"},
        {"total = other + f(x)", "(none)"},
        {"total = total + a if ok else total", "(none)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(or_none(rewrite_as_backward(&arena, cases[i][0], "total")), cases[i][1]);
}

TEST(any_text_yields_parts_inside_itself)
{
    static const char *const pieces[] = {"(",        ")",    "[",   "]",  "{",   "}",  "'",      "\"", "\\",  "#",
                                         "=",        "+=",   ",",   ": ", " ",   ".",  "\n",     "\r", "key", "\xc3",
                                         ".append(", "key=", " + ", ";",  "if ", "f'", "lambda", "*"};
    for (uint64_t round = 0; round < 30000; round++) {
        uint64_t seed = round;
        struct text text = {0};
        for (uint64_t n = random_below(&seed, 10); n; n--)
            text_put(&text, pieces[random_below(&seed, COUNT_OF(pieces))]);
        /* Copies of the exact size, so that a sanitizer sees any read past either end. */
        char *source = strdup(text_str(&text)), *statement = strdup(statement_of(source));
        struct store_parts parts = rewrite_find_store(statement, "key");
        struct span spans[] = {parts.target, parts.value, source_item(parts.value, 1, NULL),
                               source_item(parts.value, 0, "key")};
        for (struct span *span = spans; span < spans + COUNT_OF(spans); span++) {
            if (!span->start) continue;
            assert_true(statement <= span->start && span->start <= span->end);
            assert_true(span->end <= statement + strlen(statement));
            rewrite_call_on(&arena, statement, *span, "item");
        }
        rewrite_without_keyword(&arena, statement, "key");
        rewrite_as_local(&arena, statement, "key");
        rewrite_as_backward(&arena, statement, "key");
        rewrite_without_recording(&arena, statement);
        rewrite_is_target(statement);
        free(source);
        free(statement);
        text_free(&text);
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_counted_as_python_counts_them),
        cmocka_unit_test(a_statement_is_joined_and_loses_its_comments),
        cmocka_unit_test(a_triple_quoted_string_does_not_end_the_statement),
        cmocka_unit_test(stores_are_split_into_target_and_value),
        cmocka_unit_test(items_are_found_by_position_key_and_keyword),
        cmocka_unit_test(words_are_matched_whole),
        cmocka_unit_test(a_call_is_added_with_parentheses_only_where_needed),
        cmocka_unit_test(a_line_is_traced_to_the_start_of_its_statement),
        cmocka_unit_test(the_rest_of_a_line_stays_as_it_is),
        cmocka_unit_test(an_uncertain_rewrite_is_not_made),
        cmocka_unit_test(only_a_lone_update_goes_under_no_grad),
        cmocka_unit_test(a_path_is_a_target_only_if_it_is_code),
        cmocka_unit_test(a_keyword_is_removed_from_any_position),
        cmocka_unit_test(an_attribute_becomes_a_local),
        cmocka_unit_test(a_term_gets_its_own_backward),
        cmocka_unit_test(any_text_yields_parts_inside_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

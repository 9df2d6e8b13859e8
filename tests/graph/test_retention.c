/* test_retention.c: who keeps what, and the paths to it, in censuses that are written by hand. */
#include "support.h"

#include "graph/paths.h"

/* Vertices are numbered from 1, in the order in which they are listed. */
struct vertex {
    uint64_t parent;
    enum edge edge;
    const char *label, *type;
    uint64_t bytes;
    uint64_t flags, count, chain;
    const char *scope;
};

struct reference {
    uint64_t from, to, references;
};

struct heap {
    struct trace trace;
    struct arena arena;
    struct retention r;
};

static void heap_make(struct heap *heap, const struct vertex *vertices, size_t count, const struct reference *links,
                      size_t link_count)
{
    struct writer w = writer_in_memory();
    for (const struct vertex *v = vertices; v < vertices + count; v++)
        writer_group(&w, &(struct rec_group){.key = 100 + (uint64_t)(v - vertices) + 1,
                                             .parent = v->parent,
                                             .edge = v->edge,
                                             .label = writer_string(&w, v->label),
                                             .scope = writer_string(&w, v->scope ? v->scope : ""),
                                             .type = writer_string(&w, v->type),
                                             .flags = v->flags,
                                             .count = v->count ? v->count : 1,
                                             .own.tensor_bytes = v->bytes,
                                             .head_op = writer_string(&w, "DivBackward0"),
                                             .link_op = writer_string(&w, "AddBackward0"),
                                             .links = v->chain});
    for (size_t i = 0; i < link_count; i++)
        writer_link(&w, &(struct rec_link){links[i].from - 1, links[i].to - 1, links[i].references, EDGE_INNER});
    writer_census(&w, &(struct rec_census){.groups = count, .links = link_count});
    *heap = (struct heap){.trace = trace_written_by(&w)};
    assert_int_equal(heap->trace.censuses.count, 1);
    retention_init(&heap->r, &heap->arena, &heap->trace, heap->trace.censuses.at);
}

static void heap_free(struct heap *heap)
{
    retention_free(&heap->r);
    arena_free(&heap->arena);
    trace_free(&heap->trace);
}

TEST(bytes_add_up_over_the_tree)
{
    static const struct vertex vertices[] = {
        {0, EDGE_GLOBAL, "state", "app.State", 10}, {1, EDGE_ATTRIBUTE, "small", "list", 20},
        {1, EDGE_ATTRIBUTE, "large", "list", 30},   {3, EDGE_ITEM, "", "torch.Tensor", 5000},
        {4, EDGE_GRAD, "", "torch.Tensor", 4000},
    };
    struct heap heap;
    heap_make(&heap, vertices, COUNT_OF(vertices), NULL, 0);
    const struct retention *r = &heap.r;
    assert_int_equal(retention_bytes(r, 0), 9060);
    assert_int_equal(retention_bytes(r, 3), 9030);
    assert_int_equal(retention_heavy_child(r, 1), 3);
    assert_int_equal(retention_heavy_child(r, 4), 0);
    assert_int_equal(retention_child_by_edge(r, 4, EDGE_GRAD), 5);
    assert_int_equal(retention_child_by_edge(r, 4, EDGE_GRAPH), 0);
    assert_int_equal(retention_find(r, 104), 4);
    assert_int_equal(retention_find(r, 99), 0);
    assert_int_equal(retention_root(r, 5), 1);
    assert_true(retention_is_within(r, 5, 3));
    assert_false(retention_is_within(r, 5, 2));
    assert_string_equal(retention_type(r, 4), "Tensor");

    struct keepers keepers = retention_keepers(r, 3, 5);
    assert_int_equal(keepers.count, 1);
    assert_int_equal(keepers.freed_bytes, 9030);
    heap_free(&heap);
}

TEST(two_names_that_share_a_graph_must_both_let_go)
{
    static const struct vertex vertices[] = {
        {0, EDGE_LOCAL, "output", "torch.Tensor", 100},   {1, EDGE_GRAPH, "", "", 40000},
        {0, EDGE_LOCAL, "loss", "torch.Tensor", 4},       {3, EDGE_GRAPH, "", "", 50},
        {0, EDGE_GLOBAL, "data", "torch.Tensor", 999999},
    };
    struct heap heap;
    heap_make(&heap, vertices, COUNT_OF(vertices), &(struct reference){4, 2, 1}, 1);
    assert_int_equal(heap.r.dominators.retained[1], 100);
    struct keepers keepers = retention_keepers(&heap.r, 1, 2);
    assert_int_equal(keepers.count, 2);
    assert_int_equal(keepers.at[0], 1);
    assert_int_equal(keepers.at[1], 3);
    assert_int_equal(keepers.freed_bytes, 40154);
    heap_free(&heap);
}

TEST(a_name_for_a_few_of_the_items_is_no_keeper)
{
    static const struct vertex vertices[] = {{0, EDGE_GLOBAL, "history", "list", 800},
                                             {1, EDGE_ITEM, "", "torch.Tensor", 100000, .count = 100},
                                             {0, EDGE_GLOBAL, "recent", "list", 80}};
    for (uint64_t shared = 49; shared <= 50; shared++) {
        struct heap heap;
        heap_make(&heap, vertices, COUNT_OF(vertices), &(struct reference){3, 2, shared}, 1);
        assert_int_equal(retention_keepers(&heap.r, 1, 2).count, shared < 50 ? 1 : 2);
        heap_free(&heap);
    }
}

TEST(the_list_of_keepers_is_bounded)
{
    struct vertex vertices[2 * MAX_KEEPERS] = {{0, EDGE_GLOBAL, "first", "list", 1}, {1, EDGE_ITEM, "", "bytes", 5000}};
    struct reference links[COUNT_OF(vertices) - 2];
    for (size_t i = 2; i < COUNT_OF(vertices); i++) {
        vertices[i] = (struct vertex){0, EDGE_GLOBAL, "another", "list", 1};
        links[i - 2] = (struct reference){i + 1, 2, 1};
    }
    struct heap heap;
    heap_make(&heap, vertices, COUNT_OF(vertices), links, COUNT_OF(links));
    struct keepers keepers = retention_keepers(&heap.r, 1, 2);
    assert_int_equal(keepers.count, MAX_KEEPERS);
    assert_int_equal(keepers.freed_bytes, MAX_KEEPERS);
    heap_free(&heap);
}

TEST(paths_read_as_the_user_would_write_them)
{
    static const struct vertex vertices[] = {
        {0, EDGE_GLOBAL, "model", "Sequential", .flags = GROUP_MODULE, .scope = "__main__"},
        {1, EDGE_ATTRIBUTE, "_modules", "dict"},
        {2, EDGE_ENTRY, "3", "Block", .flags = GROUP_MODULE},
        {3, EDGE_ATTRIBUTE, "_buffers", "dict"},
        {4, EDGE_ENTRY, "mean", "Tensor"},
        {5, EDGE_GRAPH, "", "", .chain = 1499},
        {0, EDGE_GLOBAL, "log", "dict", .scope = "app.metrics"},
        {7, EDGE_ENTRY, "loss", "list"},
        {8, EDGE_ITEM, "", "tuple"},
        {9, EDGE_INDEX, "1", "ndarray"},
        {0, EDGE_LOCAL, "record", "function", .scope = "train"},
        {11, EDGE_VARIABLE, "seen", "list"},
        {0, EDGE_LOOP, "", "itertools.cycle", .scope = "train"},
        {13, EDGE_INNER, "", "list"},
    };
    struct heap heap;
    heap_make(&heap, vertices, COUNT_OF(vertices), NULL, 0);
    const struct retention *r = &heap.r;
    assert_string_equal(paths_full(r, 6), "model[3].mean → grad_fn AddBackward0 ×1,500");
    assert_string_equal(paths_short(r, 6), "model[3].mean");
    assert_string_equal(paths_full(r, 4), "model[3]._buffers");
    assert_null(paths_scope(r, 6));
    assert_string_equal(paths_full(r, 10), "app.metrics.log['loss'][*][1]");
    assert_string_equal(paths_last_name(r, 10), "loss");
    assert_string_equal(paths_full(r, 12), "record → seen");
    assert_string_equal(paths_short(r, 12), "seen");
    assert_string_equal(paths_scope(r, 12), "a local of train()");
    assert_string_equal(paths_full(r, 14), "(the loop's cycle) → list");
    assert_string_equal(paths_scope(r, 14), "in train()");
    heap_free(&heap);
}

TEST(repeated_steps_collapse_and_long_paths_are_cut)
{
    struct vertex vertices[200] = {{0, EDGE_GLOBAL, "trail", "Record"}};
    for (size_t i = 1; i < COUNT_OF(vertices); i++)
        vertices[i] = (struct vertex){i, EDGE_ATTRIBUTE, i < 10 || i % 2 ? "previous" : "inner", "Record"};
    struct heap heap;
    heap_make(&heap, vertices, COUNT_OF(vertices), NULL, 0);
    assert_string_equal(paths_full(&heap.r, 3), "trail.previous.previous");
    assert_string_equal(paths_full(&heap.r, 11), "trail.previous (repeated).inner");
    assert_true(str_ends(paths_full(&heap.r, 200), ".inner.previous"));
    assert_string_equal(paths_short(&heap.r, 200), "….inner.previous.inner.previous.inner.previous");
    heap_free(&heap);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_add_up_over_the_tree),
        cmocka_unit_test(two_names_that_share_a_graph_must_both_let_go),
        cmocka_unit_test(a_name_for_a_few_of_the_items_is_no_keeper),
        cmocka_unit_test(the_list_of_keepers_is_bounded),
        cmocka_unit_test(paths_read_as_the_user_would_write_them),
        cmocka_unit_test(repeated_steps_collapse_and_long_paths_are_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

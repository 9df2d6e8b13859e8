/* test_dominators.c: dominators and retained sizes against their definitions. */
#include "support.h"

#include "graph/dominators.h"

enum { MOST_VERTICES = 40, MOST_ARCS = 4 * MOST_VERTICES };

struct sample {
    uint32_t size;
    size_t arc_count;
    struct arc arcs[MOST_ARCS];
    uint64_t weights[MOST_VERTICES];
};

/* With loops, repeated arcs, arcs into the root, and vertices that the root does not reach. */
static struct sample random_sample(uint64_t seed)
{
    struct sample s = {.size = 1 + (uint32_t)random_below(&seed, MOST_VERTICES)};
    for (uint32_t v = 0; v < s.size; v++) {
        s.weights[v] = random_below(&seed, 1000000);
        if (v && random_below(&seed, 12))
            s.arcs[s.arc_count++] = (struct arc){v - 1 - (uint32_t)random_below(&seed, min_u64(v, 3)), v};
    }
    for (uint64_t extra = random_below(&seed, 2 * (uint64_t)s.size); extra; extra--) {
        uint32_t from = (uint32_t)random_below(&seed, s.size), to = (uint32_t)random_below(&seed, s.size);
        s.arcs[s.arc_count++] = (struct arc){from, to};
    }
    return s;
}

/* One bit for each vertex that the root still reaches once `removed` is gone. */
static uint64_t reached_without(const struct sample *s, uint32_t removed)
{
    uint64_t reached = removed != 0, before;
    do {
        before = reached;
        for (const struct arc *arc = s->arcs; arc < s->arcs + s->arc_count; arc++)
            if (reached >> arc->from & 1 && arc->to != removed) reached |= UINT64_C(1) << arc->to;
    } while (reached != before);
    return reached;
}

TEST(random_graphs_agree_with_brute_force)
{
    for (uint64_t seed = 0; seed < 3000; seed++) {
        struct sample s = random_sample(seed);
        struct arena arena = {0};
        struct digraph graph = digraph_make(&arena, s.size, s.arcs, s.arc_count);
        struct dominators found = dominators_find(&arena, &graph, s.weights);
        uint64_t reached = reached_without(&s, VERTEX_NONE), freed[MOST_VERTICES];
        for (uint32_t v = 0; v < s.size; v++) freed[v] = reached & ~reached_without(&s, v);
        for (uint32_t v = 0; v < s.size; v++) {
            /* Of a vertex's dominators, the nearest is the one that frees the fewest. */
            uint32_t nearest = VERTEX_NONE;
            uint64_t retained = 0;
            for (uint32_t w = 0; w < s.size; w++) {
                if (freed[v] >> w & 1) retained += s.weights[w];
                if (w != v && freed[w] >> v & 1 && (nearest == VERTEX_NONE || freed[w] < freed[nearest])) nearest = w;
            }
            if (found.immediate[v] != nearest || (reached >> v & 1 && found.retained[v] != retained))
                fail_msg("seed %d, vertex %u", (int)seed, v);
        }
        arena_free(&arena);
    }
}

TEST(reach_stops_at_blocked_vertices)
{
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct sample s = random_sample(seed);
        struct arena arena = {0};
        struct digraph graph = digraph_make(&arena, s.size, s.arcs, s.arc_count);
        uint32_t removed = 1 + (uint32_t)(seed % (MOST_VERTICES - 1));
        bool blocked[MOST_VERTICES] = {0};
        blocked[removed] = true;
        const bool *reached = digraph_reach(&arena, s.size, &graph.out, 0, blocked);
        uint64_t expected = reached_without(&s, removed);
        for (uint32_t v = 0; v < s.size; v++) assert_int_equal(reached[v], expected >> v & 1);
        arena_free(&arena);
    }
}

/* The arcs that lead back make the deepest work for path compression. */
TEST(a_chain_of_a_million_needs_no_stack)
{
    enum { SIZE = 1000000 };
    struct arena arena = {0};
    struct arc *arcs = arena_alloc(&arena, 2 * (size_t)SIZE, sizeof *arcs);
    uint64_t *weights = arena_alloc(&arena, SIZE, sizeof *weights);
    size_t count = 0;
    for (uint32_t v = 1; v < SIZE; v++) {
        arcs[count++] = (struct arc){v - 1, v};
        if (v % 100000 == 1) arcs[count++] = (struct arc){SIZE - 1, v};
        weights[v] = 1;
    }
    struct digraph graph = digraph_make(&arena, SIZE, arcs, count);
    struct dominators found = dominators_find(&arena, &graph, weights);
    for (uint32_t v = 1; v < SIZE; v++) {
        assert_int_equal(found.immediate[v], v - 1);
        assert_int_equal(found.retained[v], SIZE - v);
    }
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_agree_with_brute_force),
        cmocka_unit_test(reach_stops_at_blocked_vertices),
        cmocka_unit_test(a_chain_of_a_million_needs_no_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

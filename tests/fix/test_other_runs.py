"""Patches that a trial would pass, and that would harm the same program later, or with other arguments.

Each has a twin without the danger, which must still get the patch.
"""

import pytest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def is_patched(taken, cause, source, text, holder="", **more):
    return any(text in line for line in taken(cause, {"train.py": source}, holder, **more))


@pytest.mark.parametrize(("term", "is_safe"), [("weight * terms[-1]", False), ("weight * aux", True)])
def test_a_term_whose_weight_is_still_zero_keeps_its_history(taken, term, is_safe):
    source = f"""
        terms = []
        for step, x in enumerate(data):
            aux = model(x).square().mean()
            terms.append(aux)  # kept
            weight = 0.5 * (step > 1000)
            (model(x).mean() + {term}).backward()
        """
    assert is_patched(taken, "graph-stored", source, "terms.append(aux.") == is_safe


@pytest.mark.parametrize(("scaling", "is_safe"), [("if not LATER: total = total / 6", False), ("total /= 6", True)])
def test_a_scaling_under_a_condition_is_not_moved_to_each_term(taken, scaling, is_safe):
    source = f"""
        total = 0
        for x in data:
            total += model(x).mean()  # kept
        {scaling}
        total.backward()
        """
    assert is_patched(taken, "graph-accumulated", source, "(term / 6).backward()", severity="waste") == is_safe


@pytest.mark.parametrize(
    ("freezing", "is_safe"),
    [
        ("prompter.requires_grad_(LATER)", False),
        ("prompter.bias.requires_grad = prompter.weight.requires_grad = LATER", False),
        ("if not LATER: prompter.requires_grad_(False)", False),
        ("prompter.requires_grad_(False)", True),
    ],
)
def test_terms_stay_together_if_what_they_share_may_be_trained(taken, freezing, is_safe):
    source = f"""
        prompter = torch.nn.Linear(1, 1)
        {freezing}
        for _ in range(2):
            prompt = prompter(torch.ones(1))
            total = 0
            for x in data:
                total += model(x + prompt).mean()  # kept
            total.backward()
        """
    assert is_patched(taken, "graph-accumulated", source, "mean().backward()", severity="waste") == is_safe


@pytest.mark.parametrize(("later", "is_safe"), [("model(data); print(seen['h'])", False), ("model(data)", True)])
def test_a_hook_stays_if_what_it_writes_is_read_where_no_trial_went(taken, later, is_safe):
    source = f"""
        seen = {{}}
        def run(x):
            def grab(module, inputs, output):
                seen['h'] = output + x.sum()
            model[1].register_forward_hook(grab)  # kept
            model(x)
            print(seen['h'].sum().item())
        for x in data:
            run(x)
        if LATER:
            {later}
        """
    assert is_patched(taken, "hooks-piled", source, "hook.remove()") == is_safe


@pytest.mark.parametrize(("module", "is_safe"), [("model", False), ("teacher", True)])
def test_what_a_model_in_training_gave_cannot_be_computed_again(taken, module, is_safe):
    source = f"""
        teacher, anchors = nn.Linear(4, 1), {{}}
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for n, x in enumerate(data):
            if n not in anchors:
                anchors[n] = {module}(x).detach()  # kept
            (model(x) - anchors[n] - 1).square().sum().backward()
            optimizer.step()
        """
    assert is_patched(taken, "tensors-stored", source, "del anchors", "anchors[*]", is_whole=True) == is_safe


@pytest.mark.parametrize(("value", "is_safe"), [("torch.randn(4)", False), ("torch.ones(4) * n", True)])
def test_a_memoized_function_of_chance_keeps_its_results(taken, value, is_safe):
    source = f"""
        import functools
        @functools.lru_cache(maxsize=None)
        def shard(n):
            return {value}
        for n in range(6):
            model(shard(n))  # kept
        """
    assert is_patched(taken, "tensors-stored", source, "maxsize=128", "shard", is_whole=True) == is_safe


@pytest.mark.parametrize(
    ("later", "is_safe"), [("settings['window'] = 5", False), ("settings.update(window=5)", False), ("pass", True)]
)
def test_a_window_that_is_widened_later_is_not_trimmed_to(taken, later, is_safe):
    source = f"""
        settings, replay = {{'window': 2}}, []
        for x in data:
            if LATER:
                {later}
            replay.append(x + 1)  # kept
            print(sum(replay[-settings['window']:]))
        """
    assert is_patched(taken, "tensors-stored", source, "del replay", "replay[*]", is_whole=True) == is_safe


@pytest.mark.parametrize(("later", "is_safe"), [("scores = scores[::-1]", False), ("print(scores)", True)])
def test_the_best_is_not_known_before_the_scores_are_final(taken, later, is_safe):
    source = f"""
        import numpy as np
        copies, scores = {{}}, []
        for epoch in range(6):
            scores.append(data[epoch].sum().item())
            copies[epoch] = data[epoch] + 1  # kept
        if LATER:
            {later}
        best = int(np.argmax(scores))
        print(copies[best])
        """
    assert is_patched(taken, "tensors-stored", source, "del copies", "copies[*]") == is_safe


@pytest.mark.parametrize(("use", "method"), [("1 / total", ".detach()"), ("total / 6", ".item()")])
def test_a_divisor_stays_a_tensor(taken, use, method):
    source = f"""
        total = 0
        for x in data:
            total += model(x).mean()  # kept
        print(f"{{{use}:.3f}}")
        """
    assert is_patched(taken, "graph-accumulated", source, method)


@pytest.mark.parametrize(("later", "is_safe"), [("curve.plot()", False), ("pass", True)])
def test_a_metric_is_not_reset_if_its_caller_reads_it(taken, later, is_safe):
    source = f"""
        class Metric:
            def update(self, x): pass
            def reset(self): pass
        def train(metric):
            for x in data:
                metric.update(x)  # kept
        curve = Metric()
        train(curve)
        if LATER:
            {later}
        """
    assert is_patched(taken, "tensors-stored", source, "metric.reset()", "curve.preds[*]") == is_safe


@pytest.mark.parametrize(
    ("inside", "is_safe"),
    [
        ("x = attack(x)", False),
        ("if LATER: torch_grad(model(x).sum(), model[0].weight)", False),
        ("pass", True),
    ],
)
def test_an_evaluation_that_may_take_gradients_goes_on_recording(taken, inside, is_safe):
    table = "{False: torch.clone, True: sign}" if "attack" in inside else "{False: torch.clone}"
    source = f"""
        from torch.autograd import grad as torch_grad
        def sign(x):
            x = x.clone().requires_grad_()
            return torch.autograd.grad(model(x).sum(), x)[0].sign()
        def evaluate(attack):
            outputs = []
            for x in data:
                {inside}
                outputs.append(model(x))  # kept
            return torch.cat(outputs).sum().item()
        print(evaluate({table}[LATER]))
        """
    assert is_patched(taken, "graph-unused", source, "no_grad", "outputs[*]", severity="waste") == is_safe


@pytest.mark.parametrize(
    ("later", "is_safe"),
    [("[plt.figure(n) for n in plt.get_fignums()]", False), ("plt.show()", False), ("len(plt.get_fignums())", True)],
)
def test_figures_stay_open_for_code_that_goes_through_them(taken, later, is_safe):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    source = f"""
        import matplotlib.pyplot as plt
        for x in data[:2]:
            figure = plt.figure()  # kept
            figure.set_label("weights")
        if LATER:
            {later}
        """
    assert is_patched(taken, "objects-stored", source, "plt.close", "Gcf.figs[*]") == is_safe
    pyplot.close("all")

"""Uses PyTorch in less usual ways, and prints how each went. One that this version lacks fails in every run."""

import copy
import io
import pickle
import warnings

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

warnings.simplefilter("ignore")


def net():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 1))


def train(model, call=None, make=torch.optim.Adam):
    optimizer = make(model.parameters(), lr=0.01)
    for _ in range(3):
        optimizer.zero_grad()
        (call or model)(torch.randn(8, 4)).abs().sum().backward()
        optimizer.step()


def scripted():
    train(torch.jit.script(net()))


def traced():
    train(torch.jit.trace(net(), torch.randn(8, 4)))


def symbolic():
    train(torch.fx.symbolic_trace(net()))


def exported():
    train(torch.export.export(net(), (torch.randn(8, 4),)).module())


def made_fx():
    from torch.fx.experimental.proxy_tensor import make_fx

    m = nn.Linear(4, 1)

    def f(x):
        return torch.autograd.grad(m(x).sum(), m.weight)

    print(len(make_fx(f)(torch.randn(8, 4)).graph.nodes))


def fake():
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        train(net())


def flops():
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as c:
        train(net())
    print(c.get_total_flops())


def meta():
    with torch.device("meta"):
        train(net())


def lazy():
    m = nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d())
    train(nn.ModuleList([m, nn.LazyLinear(3)]), m)


def lbfgs():
    m = net()
    o = torch.optim.LBFGS(m.parameters(), max_iter=3)
    x = torch.randn(8, 4)

    def closure():
        o.zero_grad()
        loss = m(x).square().sum()
        loss.backward()
        return loss

    o.step(closure)
    o.step(closure)


def sparse():
    m = nn.Embedding(10, 4, sparse=True)
    train(m, lambda x: m(torch.tensor([1, 2])), torch.optim.SparseAdam)
    train(m, lambda x: m(torch.tensor([1, 2])), lambda p, lr: torch.optim.SGD(p, lr, momentum=0.9))
    train(m, lambda x: m(torch.tensor([1, 2])), torch.optim.Adagrad)


def complexes():
    m = nn.Linear(4, 4, dtype=torch.cfloat)
    train(m, lambda x: m(x.cfloat()).conj())


def amp():
    m = net()
    o = torch.optim.AdamW(m.parameters(), fused=True)
    s = torch.amp.GradScaler("cpu")
    for _ in range(3):
        with torch.autocast("cpu"):
            loss = m(torch.randn(8, 4)).sum()
        s.scale(loss).backward()
        s.step(o)
        s.update()
        o.zero_grad()


def checkpointed():
    m = net()
    for r in (True, False):
        train(m, lambda x, r=r: checkpoint(m, x.requires_grad_(), use_reentrant=r))


def selective():
    from torch.utils.checkpoint import create_selective_checkpoint_contexts as make

    m = net()
    train(m, lambda x: checkpoint(m, x, use_reentrant=False, context_fn=lambda: make([torch.ops.aten.addmm.default])))


def parametrized():
    m = net()
    nn.utils.parametrizations.spectral_norm(m[0])
    nn.utils.parametrizations.weight_norm(m[3])
    train(m)


def pruned():
    from torch.nn.utils import prune

    m = net()
    prune.l1_unstructured(m[0], "weight", 0.5)
    train(m)


def inference():
    with torch.inference_mode():
        m = net()
        m(torch.randn(8, 4))
    train(net())


def quantized():
    m = torch.ao.quantization.quantize_dynamic(net().eval())
    m(torch.randn(8, 4))
    train(net())


def nested():
    m = nn.Linear(4, 4)
    train(m, lambda x: m(torch.nested.nested_tensor([x[:3], x[3:]], layout=torch.jagged)).values())


def transformer():
    m = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
    with torch.no_grad():
        print(m(torch.randn(2, 3, 4), src_key_padding_mask=torch.tensor([[0, 0, 1], [0, 0, 0]]).bool()).sum())


def packed():
    m = nn.LSTM(4, 4)
    train(m, lambda x: m(nn.utils.rnn.pack_sequence([x[:5], x[5:]]))[0].data)


def vmapped():
    ms = [nn.Linear(4, 1) for _ in range(3)]
    p, _ = torch.func.stack_module_state(ms)
    base = copy.deepcopy(ms[0]).to("meta")
    torch.vmap(lambda p: torch.func.functional_call(base, p, torch.ones(2, 4)))(p).sum().backward()


def jacobians():
    m = nn.Linear(4, 1)
    x = torch.randn(4)
    torch.autograd.functional.hessian(lambda x: m(x).square().sum(), x, vectorize=True)
    torch.func.jacfwd(m)(x)
    torch.autograd.gradcheck(m.double(), x.double().requires_grad_(), check_batched_grad=True, check_forward_ad=True)


def forward_ad():
    import torch.autograd.forward_ad as f

    with f.dual_level():
        net()(f.make_dual(torch.randn(8, 4), torch.randn(8, 4))).sum().backward()


def edges():
    m = net()
    loss = m(torch.randn(8, 4)).sum()
    torch.autograd.backward(torch.autograd.graph.get_gradient_edge(loss), torch.ones(()))


def pickled():
    m = net()
    o = torch.optim.Adam(m.parameters())
    train(pickle.loads(pickle.dumps(m)))
    pickle.dumps(o)
    train(torch.optim.swa_utils.AveragedModel(m))


def in_backward():
    m = net()
    for p in m.parameters():
        o = torch.optim.Adam([p])
        p.register_post_accumulate_grad_hook(lambda p, o=o: o.step() or o.zero_grad())
    m(torch.randn(8, 4)).sum().backward()


def float8():
    m = net()
    m.register_buffer("q", torch.randn(9).to(torch.float8_e4m3fn))
    m.register_buffer("b", torch.ones(3, dtype=torch.bool))
    m.register_buffer("c", torch.eye(3).to_sparse_csr())
    m.register_buffer("e", torch.empty(0))
    m.register_buffer("n", None)
    m.register_buffer("h", torch.zeros(4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2))
    m.register_buffer("x", torch.ones(1).expand(50_000, 3))
    train(m)


def conditional():
    m = nn.Linear(4, 1)
    train(m, lambda x: torch.cond(x.sum() > 0, lambda x: m(x), lambda x: -m(x), (x,)))


def swapped():
    torch.__future__.set_swap_module_params_on_conversion(True)
    m = net()
    train(m)
    m.double().float()
    train(m)


def subclassed():
    m = nn.Linear(4, 1)
    train(m, lambda x: m(x).as_subclass(type("Mine", (torch.Tensor,), {})))


def saved_script():
    torch.jit.save(torch.jit.script(net()), io.BytesIO())


for name, function in list(globals().items()):
    if getattr(function, "__module__", "") == "__main__" and name not in ("net", "train"):
        torch.manual_seed(0)
        try:
            function()
            print(name, "works")
        except Exception as error:
            print(name, "fails:", repr(error)[:200])

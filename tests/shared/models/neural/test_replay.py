from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from hepafed_shared.models.neural.replay import Replay

STEPS = [
    lambda x, y: x + y,
    lambda x, y: (x * y).tanh(),
    lambda x, y: x.T @ y / 4,
    lambda x, y: torch.addmm(y[0], x, y).relu(),
    lambda x, y: x.clone().add_(y, alpha=0.5),
    lambda x, y: torch.cat([x[:, 2:], y[:, :2]], 1),
    lambda x, y: torch.stack([x, y]).sum(0).T.contiguous(),
    lambda x, y: functional.layer_norm(x, [6]) - y.mean(0, keepdim=True),
    lambda x, y: x.softmax(1) * y.max(1, keepdim=True).values,
    lambda x, y: x[y.argmax(1)].double().float(),
    lambda x, y: torch.where(x > 0, y, x.new_tensor(np.arange(6))),
    lambda x, y: x.new_zeros(6, 6).copy_(y.flip(0)).unsqueeze_(0)[0] + x,
    lambda x, y: functional.gelu(functional.pad(x[1:], (0, 0, 1, 0))),
]
EARLIER = st.integers(0, 99)


@given(st.lists(st.tuples(st.sampled_from(STEPS), EARLIER, EARLIER), min_size=1, max_size=12))
def test_any_program_and_its_gradient_replay_to_the_bit(program):
    def function(first, second):
        values = [first.detach().requires_grad_(), second]
        for step, left, right in program:
            values.append(step(values[left % len(values)], values[right % len(values)]))
        total = (values[-1] * values[0]).sum()
        return values[len(values) // 2], values[-1], *torch.autograd.grad(total, values[0])

    replay = Replay(function, *[[torch.zeros(6, 6), torch.zeros(6, 6)]] * 2)
    inputs = torch.randn(2, 2, 6, 6, generator=torch.Generator().manual_seed(0))
    for each, replayed in zip(inputs, [replay(*each) for each in inputs], strict=True):
        torch.testing.assert_close(replayed, list(function(*each)), atol=0, rtol=0)


def changes_a_constant(x):
    return torch.tensor([1.0, 2, 3, 4]).add_(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
        lambda x: x * x.tolist()[0],
        lambda x: torch.from_numpy(np.exp(x.numpy())),
        lambda x: torch.as_tensor(np.asarray(x) + 1),
        changes_a_constant,
        lambda x: torch.tensor([x.sum()]),
        lambda x: torch.fft.irfft(torch.fft.rfft(x).conj() * torch.fft.rfft(x * x)),
        lambda x: x + torch.rand(4),
    ],
)
def test_a_function_that_would_replay_wrongly_is_refused(function):
    with pytest.raises(ValueError, match="a pass may"):
        Replay(lambda x: [function(x)], [torch.zeros(4)], [torch.tensor([1.0, 2, 5, 3])])


def test_threads_do_not_share_their_memory():
    def right(seed):
        x = torch.randn(200, 200, generator=torch.Generator().manual_seed(seed))
        replay = Replay(lambda x: [(x + 1).relu() * x + x], [x * 0], [x])
        return all(replay(x)[0].equal((x + 1).relu() * x + x) for _ in range(200))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(right, range(3)))

"""Arrays between two ranks."""

import numpy as np
import pytest
from samples import LAYOUTS, same, sample

import rankwise


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("shape", [(), (0,), (3,), (4, 1, 5), (700, 300)], ids=str)
def test_a_ring_in_every_layout(world, shape):
    after, before = (world.rank + 1) % world.size, (world.rank - 1) % world.size
    own, expected = sample(world.rank, shape, "i4"), sample(before, shape, "i4")
    for layout in LAYOUTS:
        for out in (None, layout(np.zeros_like(own))):
            world.send(layout(own), after, tag=7)
            same(world.receive(before, tag=7, out=out), expected)
        for out in (None, layout(np.zeros_like(own))):
            receiving = world.start_receive(before, out=out)
            assert world.start_send(layout(own), after).wait() is None
            same(receiving.wait(), expected)
        same(world.send_receive(layout(own), after, before), expected)
        replaced = layout(own)
        assert world.send_receive(replaced, after, before, out=replaced) is replaced
        same(replaced, expected)


def test_tags_choose_and_order_is_kept(world):
    if world.rank == 0:
        for number in range(6):
            world.send(number, 2, tag=number % 2)
    if world.rank == 2:
        assert [world.receive(0, tag) for tag in (1, 1, 0, 0, 1, 0)] == [1, 3, 0, 2, 5, 4]


def test_probe_and_receive_from_any(world):
    if world.rank > 0:
        world.send(sample(world.rank, (world.rank, 2), "f4"), 0, 5)
        return
    envelope = world.probe(2, 5)
    assert (envelope.sender, envelope.shape, envelope.dtype, envelope.bytes) == (
        2,
        (2, 2),
        "f4",
        16,
    )
    found = [world.receive_any(5), world.start_receive_any(5).wait()]
    assert {sender for _, sender in found} == {1, 2}
    for array, sender in found:
        same(array, sample(sender, (sender, 2), "f4"))


@pytest.mark.parametrize("out", [np.zeros(3, "f4"), np.zeros(4)], ids=["dtype", "shape"])
def test_a_message_is_checked_against_out(world, out):
    world.send(np.arange(3.0), world.rank)
    world.barrier()
    with pytest.raises(
        rankwise.MismatchError, match=r"sent f64\[3\]\n.* expects .*test_messages.py"
    ):
        world.receive(world.rank, out=out)
    assert not out.any()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([None], 0), "references to objects"),
        ((1, -1), "destination is -1"),
        ((1, 3), "names rank 3"),
        ((1, 0, "x"), "tag is 'x'"),
        ((1, 0, 2**32), "tags run from 0"),
    ],
)
def test_a_bad_send_fails_whoever_waits_for_it(world, arguments, words):
    with pytest.raises(rankwise.InvalidArgumentError, match=words) as caught:
        world.send(*arguments) if world.rank == 1 else world.receive(1)
    assert caught.value.rank == 1
    assert "test_messages.py" in str(caught.value)

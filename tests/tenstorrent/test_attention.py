import pytest
from attending import Attention, arrays, check


class TestAttention(Attention):
    @pytest.fixture(params=["wormhole", pytest.param("blackhole", marks=pytest.mark.slow)])
    def dev(self, request):
        return request.getfixturevalue(request.param)


@pytest.mark.vendor
def test_attention_on_their_stack(theirs):
    check(theirs, [each[:, :1] for each in arrays(20, 515)], causal=True)

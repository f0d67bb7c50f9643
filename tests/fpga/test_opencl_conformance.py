import pytest

import anytile.testing


@pytest.mark.vendor
class TestConformance(anytile.testing.Conformance):
    spec = "fpga:arria10"
    ieee = True

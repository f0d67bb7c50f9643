import anytile.testing


class TestConformance(anytile.testing.Conformance):
    spec = "fpga"
    block_shapes = ()
    ieee = True
    # Every kernel takes seconds to compile. test_rtl_operators.py covers each operator in one.
    slow = (
        "unary_primitive",
        "binary_primitives",
        "random_expression",
        "32768",
        "layer_norm",
        "swiglu",
        "means_and_norms",
        "beside_floats",
    )

import anytile.testing


class TestConformance(anytile.testing.Conformance):
    spec = "fpga:u250"
    ieee = True
    slow = (
        *(f"test_unary_primitive[{name}-" for name in ("negative", "abs", "square", "cube", "reciprocal")),
        *(f"{name}-bfloat16" for name in ("sqrt", "exp", "log", "tanh", "erf", "erfc", "expit")),
        "test_random_expression",
        "test_binary_primitives[bfloat16",
        "test_reduce_softmax[(2,",
        "test_reduce_accumulates",
        "test_a_result_is_rounded_once",
        "test_general_broadcasting",
        "test_swiglu",
        "test_unary_primitive[erfc-",
        "test_reduce_layer_norm",
        "test_means_and_norms",
    )

from foregraph.learn.compiling import QUICK, jit


def test_an_option_that_jax_lacks_is_left_out():
    assert jit(lambda x: 2 * x, (*QUICK, ("xla_no_such_option", 1)))(3) == 6

import numba
import numpy as np

from belief_lab.studies.spectrum.maths.maps import compiled_on_first_use


def test_a_function_is_compiled_late_and_with_the_types_that_it_declares():
    with compiled_on_first_use():
        narrow = numba.njit("i1(i8)")(lambda n: n)
        either = numba.njit(["f4(f4)", "i2(i8)"])(lambda n: n)
        caller = numba.njit(lambda n: narrow(n) + 1000)
    assert narrow.signatures == either.signatures == []
    assert (caller(257), either(65537), either(np.float32(0.5))) == (1001, 1, 0.5)
    assert numba.njit("i8(i8)")(lambda n: n).signatures

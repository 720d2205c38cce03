import jax
import numpy as np

import xla_runner


def double_until_positive(values):
    def step(state):
        return state[0] + 5, state[1] * 2

    return jax.lax.while_loop(lambda state: state[0] < 0, step, (-7, values))[1]


print(xla_runner.blame(double_until_positive, np.array([1, 2, 3], np.int32)))

import pytest


class Cases(list):
    """Functions, each with what to call it on, as the parameters of a test."""

    def on(self, *inputs):
        def add(function):
            self.append(pytest.param(function, inputs, id=function.__name__))
            return function

        return add

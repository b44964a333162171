"""States that a model keeps, and the tests of them: plain functions of arrays and a model."""

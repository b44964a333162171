"""The maths of states in time: slow directions, and the test of updating."""

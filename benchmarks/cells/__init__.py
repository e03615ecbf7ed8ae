"""A cell of matrix.py is one job (jobs) on one data set (data) through one surface (surfaces).

Each surface stays warm in a process of its own, which is timed and watched from outside (worker).
"""

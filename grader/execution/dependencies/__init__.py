"""All dependency analysis of student code.

graph.py        the graph traversal that the other modules share
bytecode.py     the globals that a loaded function or class may use
effects.py      the globals that one statement reads and modifies
influence.py    every statement that may affect an answer (an over-approximation)
slicing.py      the backward slice of an answer (an under-approximation)
provenance.py   the files and statements from which a global's value derives
"""

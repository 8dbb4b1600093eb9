"""Checks a running script against the rubric's `method` restrictions.

Only the student's code is restricted: a library may use anything internally. A call is identified
by the object that is called, so an alias makes no difference. A loop is identified from the syntax
tree, because bytecode differs between Python versions.
"""

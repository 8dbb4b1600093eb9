"""A matplotlib backend whose `show` renders nothing and, as in a notebook, closes all figures."""

import matplotlib.pyplot as plt
from matplotlib.backends.backend_agg import FigureCanvasAgg

FigureCanvas = FigureCanvasAgg


def show(*args: object, **kwargs: object) -> None:
    plt.close("all")

"""The window in which the user of `margrave track` draws the first box."""

import math

import numpy as np

from margrave.cli.console import tell
from margrave.runtime.errors import InputError
from margrave.tracking.levels import Levels

_SCREEN_SHARE = 0.9  # The rest is left for the title bar and the desktop's panels.


def draw_box(frame: np.ndarray) -> list[float]:
    """Show a BGR frame and wait for a box to be dragged. Tk serves where OpenCV's wheel is headless."""
    remedy = "Give the object's box as --box X,Y,W,H."
    try:
        import tkinter
    except ImportError:
        raise InputError(f"This Python has no Tk, so you cannot draw the box. {remedy}") from None
    try:
        root = tkinter.Tk()
    except tkinter.TclError:
        raise InputError(f"There is no display on which to draw the box. {remedy}") from None
    room = _SCREEN_SHARE * np.array([root.winfo_screenheight(), root.winfo_screenwidth()])
    step = math.ceil((frame.shape[:2] / room).max())
    shown = Levels().as_bytes(frame)[::step, ::step, ::-1]
    height, width = shown.shape[:2]
    picture = tkinter.PhotoImage(master=root, data=b"P6 %d %d 255\n" % (width, height) + shown.tobytes())
    canvas = tkinter.Canvas(root, width=width, height=height, highlightthickness=0, cursor="crosshair")
    canvas.create_image(0, 0, image=picture, anchor="nw")
    outline = canvas.create_rectangle(0, 0, 0, 0, outline="#00dc50", width=2)
    start, box = [0, 0], []

    def press(event: "tkinter.Event[tkinter.Canvas]") -> None:
        start[:] = event.x, event.y

    def drag(event: "tkinter.Event[tkinter.Canvas]") -> None:
        canvas.coords(outline, [*start, min(max(event.x, 0), width), min(max(event.y, 0), height)])

    def release(event: "tkinter.Event[tkinter.Canvas]") -> None:
        drag(event)
        left, top, right, bottom = (step * edge for edge in canvas.coords(outline))
        if right > left and bottom > top:
            box.extend([left, top, right - left, bottom - top])
            root.destroy()

    canvas.bind("<ButtonPress-1>", press)
    canvas.bind("<B1-Motion>", drag)
    canvas.bind("<ButtonRelease-1>", release)
    root.bind("<Escape>", lambda _: root.destroy())
    root.title("Drag a box around the object (Esc cancels)")
    canvas.pack()
    root.mainloop()
    if not box:
        raise InputError(f"No box was drawn. {remedy}")
    tell("To repeat this run, add --box " + ",".join(f"{value:g}" for value in box))
    return box

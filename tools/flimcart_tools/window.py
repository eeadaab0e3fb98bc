"""A window that shows pictures, and loses no key however slowly they come."""

import locale
import os
import sys
from typing import NamedTuple

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # read on import; stdout is for results
os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")  # with no graphics card, OpenGL is far slower

import cv2
import numpy as np
import pygame

from flimcart.drawing.captions import Picture
from flimcart_kernel.errors import InputError

ESCAPE = "\x1b"
SPACE = " "
ENTER = "\r"
BACKSPACE = "\b"
CLOSE = "close window"

# By key and not by text, so that no modifier or keyboard layout can keep a stop from arriving.
_KEYS = {
    pygame.K_SPACE: SPACE,
    pygame.K_ESCAPE: ESCAPE,
    pygame.K_BACKSPACE: BACKSPACE,
    pygame.K_RETURN: ENTER,
    pygame.K_KP_ENTER: ENTER,
}
# Keys that type nothing, which is what pedals send.
NAMED_KEYS = {
    **{getattr(pygame, f"K_F{number}"): f"f{number}" for number in range(1, 16)},
    pygame.K_UP: "up",
    pygame.K_DOWN: "down",
    pygame.K_LEFT: "left",
    pygame.K_RIGHT: "right",
    pygame.K_PAGEUP: "page up",
    pygame.K_PAGEDOWN: "page down",
    pygame.K_HOME: "home",
    pygame.K_END: "end",
    pygame.K_INSERT: "insert",
    pygame.K_DELETE: "delete",
    pygame.K_TAB: "tab",
    pygame.K_PAUSE: "pause",
}
_BUTTONS = (pygame.BUTTON_LEFT, pygame.BUTTON_RIGHT)
_NO_BREAK_SPACE = "\xa0"  # which Python does not count as printable
_UNSEEN_DRIVERS = ("offscreen", "dummy")  # what SDL falls back on


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


class Click(NamedTuple):
    xy_px: tuple[float, float]  # in the picture's pixels
    right: bool


class Window:
    def __init__(self, title: str) -> None:
        self._title = title
        self._full_screen = False
        self._window: pygame.Window | None = None  # opened at the first picture's size
        self._text: bool | None = None
        try:
            pygame.display.init()
            opened = pygame.display.get_driver() not in _UNSEEN_DRIVERS
        except pygame.error:
            opened = False
        if not opened:
            raise InputError("the display cannot be opened: check DISPLAY, or use ssh -X")

    def show(self, picture: Picture, *, full_screen: bool = False, text: bool = False) -> list[str | Click]:
        """Show the picture, and return the keys and clicks since the last call, in order.

        A key is its character, or its name. `text` lets the keyboard's layout and input method have their
        say. The latter may swallow a stop.
        """
        place = _draw(picture, self._arranged(picture, full_screen))
        if text != self._text:
            self._text = text
            if text:
                pygame.key.start_text_input()
            else:
                pygame.key.stop_text_input()
        deeds: list[str | Click] = []
        zoom = len(picture) / place.height
        for event in pygame.event.get():
            if event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
                deeds.append(CLOSE)
            elif event.type == pygame.KEYDOWN:
                key = _key_of(event)
                if key:
                    deeds.append(key)
            elif event.type == pygame.MOUSEBUTTONDOWN and event.button in _BUTTONS:
                x, y = (np.subtract(event.pos, place.topleft) + 0.5) * zoom - 0.5
                deeds.append(Click((float(x), float(y)), event.button == pygame.BUTTON_RIGHT))
        return deeds

    def close(self) -> None:
        if self._window:
            self._window.destroy()
        pygame.display.quit()

    def _arranged(self, picture: Picture, full_screen: bool) -> pygame.Window:
        if self._window is None:
            self._window = _open(self._title, picture)
        if full_screen != self._full_screen:
            self._full_screen = full_screen
            if full_screen:
                self._window.set_fullscreen(desktop=True)
            else:
                self._window.set_windowed()
        return self._window


def _key_of(event: pygame.Event) -> str:
    """The character or name of a key that was pressed. It is empty for one that means nothing here."""
    if event.key in _KEYS:
        return _KEYS[event.key]
    if event.key in NAMED_KEYS:
        return NAMED_KEYS[event.key]
    typed: str = event.unicode
    return typed if typed.isprintable() or typed == _NO_BREAK_SPACE else ""


def _open(title: str, picture: Picture) -> pygame.Window:
    whole = _rect_of(picture)
    fitted = whole.fit((0, 0), pygame.display.get_desktop_sizes()[0])
    # In a UTF-8 locale SDL gives the title a type that X11's tools cannot read, so they find no window.
    usual = locale.setlocale(locale.LC_CTYPE)
    locale.setlocale(locale.LC_CTYPE, "C")
    try:
        return pygame.Window(title, min(whole.size, fitted.size), resizable=True)
    finally:
        locale.setlocale(locale.LC_CTYPE, usual)


def _draw(picture: Picture, window: pygame.Window) -> pygame.Rect:
    """Draw the picture as large as fits, between black bars. Returns its place in the window."""
    surface = window.get_surface()
    whole = _rect_of(picture)
    place = whole.fit(surface.get_rect())
    place.size = max(place.width, 1), max(place.height, 1)
    shown = picture if place.size == whole.size else cv2.resize(picture, place.size)
    if place.size != surface.get_size():
        surface.fill("black")
    surface.blit(pygame.image.frombuffer(np.ascontiguousarray(shown).data, place.size, "BGR"), place)
    window.flip()
    return place


def _rect_of(picture: Picture) -> pygame.Rect:
    return pygame.Rect(0, 0, picture.shape[1], picture.shape[0])

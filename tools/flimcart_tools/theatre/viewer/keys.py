"""What the viewer can be told to do, and by which keys. A pedal or a console sends keys of its own."""

import difflib
from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from pathlib import Path

from flimcart import FlimcartError, Step
from flimcart_firmware.configuration.toml_file import read_toml
from flimcart_kernel import InputError
from flimcart_tools.window import BACKSPACE, ENTER, ESCAPE, NAMED_KEYS, SPACE


class Action(StrEnum):
    NEW_CASE = auto()
    BACKGROUND = auto()
    DYE_CHECK = auto()
    START_SCAN = auto()
    RESUME_SCAN = auto()
    START_OR_STOP = auto()  # for a single pedal
    STOP = auto()
    RESET_FAULT = auto()
    PROBE_MOVED = auto()
    SCAN_TYPE = auto()
    MARK = auto()
    OUTLINE_CAVITY = auto()
    TRACE_RIM = auto()
    SET_SCALE = auto()
    CUT_OUT = auto()
    HIDE_MAP = auto()
    OUTLINES_ONLY = auto()
    MAP_TYPE = auto()
    MARGIN = auto()
    EARLIER_SCANS = auto()
    FAINTER = auto()
    STRONGER = auto()
    COLOURS = auto()
    MUTE = auto()
    SNAPSHOT = auto()
    RECORD = auto()
    FULL_SCREEN = auto()
    QUIT = auto()


_USUAL_KEYS = {
    Action.NEW_CASE: ["n"],
    Action.BACKGROUND: ["b"],
    Action.DYE_CHECK: ["k"],
    Action.START_SCAN: ["s"],
    Action.RESUME_SCAN: ["u"],
    Action.STOP: [SPACE],
    Action.RESET_FAULT: ["r"],
    Action.PROBE_MOVED: ["o"],
    Action.SCAN_TYPE: ["t"],
    Action.MARK: ["x"],
    Action.OUTLINE_CAVITY: ["a"],
    Action.TRACE_RIM: ["w"],
    Action.SET_SCALE: ["l"],
    Action.CUT_OUT: ["d"],
    Action.HIDE_MAP: ["h"],
    Action.OUTLINES_ONLY: ["i"],
    Action.MAP_TYPE: ["m"],
    Action.MARGIN: ["g"],
    Action.EARLIER_SCANS: ["e"],
    Action.FAINTER: ["-"],
    Action.STRONGER: ["+", "="],
    Action.COLOURS: ["c"],
    Action.MUTE: ["0"],
    Action.SNAPSHOT: ["p"],
    Action.RECORD: ["v"],
    Action.FULL_SCREEN: ["f"],
    Action.QUIT: ["q"],
}
_SPELT_OUT = {"space": SPACE, "escape": ESCAPE, "esc": ESCAPE, "enter": ENTER, "backspace": BACKSPACE}
_STEPS = {
    Step.STOP: Action.STOP,
    Step.CAPTURE_BACKGROUND: Action.BACKGROUND,
    Step.PROBE_MOVED: Action.PROBE_MOVED,
    Step.RESET_FAULT: Action.RESET_FAULT,
}


class KeyMap:
    """The usual keys, but for `changes`. A key that is given to one action is taken from any other."""

    def __init__(self, changes: Mapping[Action, Sequence[str]] | None = None) -> None:
        changes = changes or {}
        self._actions: dict[str, Action] = {}
        for action, usual_keys in _USUAL_KEYS.items():
            if action not in changes:
                self._actions |= dict.fromkeys(usual_keys, action)
        for action, keys in changes.items():
            self._actions |= dict.fromkeys(keys, action)
        self._actions[SPACE] = Action.STOP

    def action(self, key: str) -> Action | None:
        return self._actions.get(key.lower())

    def key_for(self, action: Action) -> str | None:
        """The name of the action's first key, or None if it has none."""
        for key, each in self._actions.items():
            if each is action:
                return "space" if key == SPACE else key
        return None

    def press(self, action: Action) -> str:
        """Advice such as "press b"."""
        key = self.key_for(action)
        return f"press {key}" if key else f"give {action} a key, and press it"

    def worded(self, error: BaseException) -> str:
        """An error, with its remedy in keys."""
        if not isinstance(error, FlimcartError):
            return str(error)
        words = {step: self.press(action) for step, action in _STEPS.items()}
        words[Step.STOP] += " first"
        return error.worded(words | {Step.WAIT_CONNECTED: "wait for it to reconnect"})


def read_key_map(path: Path) -> KeyMap:
    """From a TOML file of lines such as `start_scan = "f13"` and `stop = ["f14", "page down"]`."""
    changes: dict[Action, list[str]] = {}
    owners: dict[str, Action] = {}
    for name, given in read_toml(path).items():
        try:
            action = _action_named(name)
            key_names = given if isinstance(given, list) else [given]
            changes[action] = [_key_named(each, action) for each in key_names]
            for key in changes[action]:
                if owners.setdefault(key, action) is not action:
                    raise InputError(f"{key!r} is given to both {owners[key]} and {action}")
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    return KeyMap(changes)


def _action_named(name: str) -> Action:
    try:
        return Action(name.lower())
    except ValueError:
        close = difflib.get_close_matches(name.lower(), [str(each) for each in Action], n=1)
        hint = f"did you mean {close[0]}?" if close else f"they are {', '.join(Action)}"
        raise InputError(f"{name!r:.40} is not one of the viewer's actions: {hint}") from None


def _key_named(name: object, action: Action) -> str:
    if not isinstance(name, str):
        raise InputError(f'{action} needs a key in quotes, such as "f13", or a list of them')
    key = _SPELT_OUT.get(name.lower(), name.lower())
    if key in (SPACE, ESCAPE):
        if action is not Action.STOP:
            raise InputError(f"space and escape always stop the lasers, so {action} cannot have them")
    elif key in (ENTER, BACKSPACE):
        raise InputError(f"enter and backspace are kept for typing, so {action} cannot have them")
    elif key not in NAMED_KEYS.values() and not (len(key) == 1 and key.isprintable()):
        raise InputError(
            f"{name!r:.40} is not a key: give one character, f1 to f15, or a name such as page down"
        )
    return key

"""How the tests handle processes on Windows."""

import _winapi
import ctypes
import msvcrt
import time
from ctypes import wintypes

EXTENSION_NAME = "lockgraph.dll"
DIE_WITH_PARENT = []
KILLED = 1

ALL_THREAD_RIGHTS = 0x1FFFFF
SUSPEND_COUNT = 35
ntdll = ctypes.WinDLL("ntdll")


def prepare():
    pass


def is_readable(pipe, timeout_s):
    deadline = time.monotonic() + timeout_s
    try:
        while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe.fileno()))[0]:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.001)
    except BrokenPipeError:
        pass
    return True


def is_stopped(popen):
    thread, count = wintypes.HANDLE(), wintypes.ULONG()
    assert ntdll.NtGetNextThread(wintypes.HANDLE(popen._handle), None, ALL_THREAD_RIGHTS, 0, 0,
                                 ctypes.byref(thread)) == 0
    assert ntdll.NtQueryInformationThread(thread, SUSPEND_COUNT, ctypes.byref(count), 4, None) == 0
    ntdll.NtClose(thread)
    return count.value > 0


def stop(popen):
    ntdll.NtSuspendProcess(wintypes.HANDLE(popen._handle))


def resume(popen):
    ntdll.NtResumeProcess(wintypes.HANDLE(popen._handle))

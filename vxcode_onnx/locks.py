"""Passes run side by side, which users' own functions needn't expect."""

import threading

USERS_CODE = threading.RLock()

"""The lock for imports that happen on a worker's threads.

Python locks each module alone. Two threads that enter one package by different modules can each
wait for the other, and one then gets an error or a half-loaded module.
"""

import threading

IMPORTING = threading.RLock()

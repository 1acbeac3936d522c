"""Chat templates: running one, finding out what it can do, and fitting a conversation to it.

A template is a program that says nothing of what it reads. So it is *probed*: given a made-up conversation
whose texts are *sentinels*, which are then sought in what it writes.
"""

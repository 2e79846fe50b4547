"""A program that finds out what a file is, and makes of it what a model is sent.

A file can unpack to gigabytes or loop for ever, so it is parsed here and not in the gateway. To
start quickly, the program imports nothing else of Talkway, and only the library that a file needs.
"""

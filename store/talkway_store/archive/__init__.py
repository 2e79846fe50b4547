"""Keeps old logs, and all blobs, in a SQL database under the live store.

tier.py               what the live store must offer
store.py              the two as one `Store`
follower.py           copies changes down, and takes logs at rest out of the live store
pairing.py            makes sure that the two belong together, and restores one from the other
connection.py         knows whether the archive is down
reads.py, writes.py   its statements
schema.py             its migrations
"""
